-- Outputs of a kernel that ignores one key of a call's grid, such as the class token before it.
local measure = require "ropelab.ops.rope.explain.measure"
local merge = require("ropelab.base.tables").merge

local grids = {}

local EFFECTS = {
  { "prefix", "the grid was laid from the first token" },
  { "start", "every axis was counted from 0" },
  { "step", "every axis was counted by ones" },
  { "axes", "each axis followed the dimension of its own number" },
}

---@param key string
---@param effect string
---@return ropelab.Fault
local function ignored(key, effect)
  return {
    cause = "positions",
    finding = ("The kernel ignored the grid's %s: %s."):format(key, effect),
    advice = "Change the kernel, or if it is right, take this from the call's grid:",
    code = ("grid.%s = nil"):format(key),
    change = function(subject)
      local grid = merge(subject.placement.grid)
      grid[key] = nil
      local without = merge(subject, { placement = merge(subject.placement, { grid = grid }) })
      return measure.fits_roughly(without) and without or nil
    end,
  }
end

---Each of these changes the case as the user gave it, not its normal form.
---@param original ropelab.ExplainCase
---@return ropelab.Fault[]
function grids.of(original)
  local grid, found = original.placement.grid, {}
  for _, entry in ipairs(grid and EFFECTS or {}) do
    local key = entry[1]
    local can_go = grid[key] and (key ~= "axes" or #grid.shape == original.rope.axes)
    found[#found + 1] = can_go and ignored(unpack(entry)) or nil
  end
  return found
end

return grids
