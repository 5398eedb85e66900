-- Outputs of a kernel that ignores one key of a call's grid, or mixes up its dimensions.
local fault = require "ropelab.ops.rope.explain.fault"
local measure = require "ropelab.ops.rope.explain.measure"
local merge = require("ropelab.base.tables").merge

local grids = {}

local EFFECTS = {
  { "prefix", "the grid was laid from the first token" },
  { "start", "every axis was counted from 0" },
  { "step", "every axis was counted by ones" },
  { "axes", "each axis followed the dimension of its own number" },
}

---@param grid ropelab.Grid as the kernel had it
---@param finding string
---@param advice string
---@param code string
---@return ropelab.Fault
local function misread(grid, finding, advice, code)
  return {
    cause = "positions",
    finding = finding,
    advice = "Change the kernel, or if it is right, " .. advice,
    code = code,
    change = function(subject)
      local other = merge(subject, { placement = merge(subject.placement, { grid = grid }) })
      return measure.fits_roughly(other) and other or nil
    end,
  }
end

---@param grid ropelab.Grid
---@param key string
---@param effect string
---@return ropelab.Fault
local function ignored(grid, key, effect)
  local without = merge(grid)
  without[key] = nil
  local finding = ("The kernel ignored the grid's %s: %s."):format(key, effect)
  return misread(without, finding, "take this from the call's grid:", ("grid.%s = nil"):format(key))
end

---@param grid ropelab.Grid
---@param axis_count integer
---@param order integer[] of the dimensions, slowest first
---@return ropelab.Fault? sizes the sizes alone are in that order, as with height and width swapped
---@return ropelab.Fault walk the tokens are, as in a column-major walk
local function reordered(grid, axis_count, order)
  local shape, place, axes = {}, {}, {}
  for dim, source in ipairs(order) do
    shape[dim], place[source] = grid.shape[source], dim
  end
  for axis = 1, axis_count do
    axes[axis] = place[grid.axes and grid.axes[axis] or axis]
  end
  local seen, given = table.concat(shape, " x "), table.concat(grid.shape, " x ")
  local advice, code = "give the call:", "grid.shape = " .. fault.show(shape)
  local of_sizes = ("The kernel took the grid's sizes as %s, not %s."):format(seen, given)
  local of_walk = "The kernel walked the grid's dimensions, from the slowest, in the order "
    .. table.concat(order, ", ")
    .. "."
  return seen ~= given and misread(merge(grid, { shape = shape }), of_sizes, advice, code) or nil,
    misread(
      merge(grid, { shape = shape, axes = axes }),
      of_walk,
      advice,
      ("%s; grid.axes = %s"):format(code, fault.show(axes))
    )
end

---Each of these changes the case as the user gave it, not its normal form.
---@param original ropelab.ExplainCase
---@return ropelab.Fault[]
function grids.of(original)
  local grid, found, axis_count = original.placement.grid, {}, original.rope.axes
  if not grid then
    return found
  end
  for _, entry in ipairs(EFFECTS) do
    local key = entry[1]
    local can_go = grid[key] and (key ~= "axes" or #grid.shape == axis_count)
    found[#found + 1] = can_go and ignored(grid, unpack(entry)) or nil
  end
  for _, order in ipairs { unpack(fault.orders(#grid.shape), 2) } do
    local sizes, walk = reordered(grid, axis_count, order)
    found[#found + 1] = sizes
    found[#found + 1] = walk
  end
  return found
end

return grids
