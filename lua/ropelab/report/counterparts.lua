-- Which sweeps and points of two runs are the same ones.
local params = require "ropelab.base.params"

local counterparts = {}

---Each old sweep's counterpart: the one that has its name, and its place among those of that name.
---@param old ropelab.SavedSweep[]
---@param new ropelab.SavedSweep[]
---@return table<ropelab.SavedSweep, ropelab.SavedSweep>
function counterparts.sweeps(old, new)
  local found, taken = {}, {}
  for _, sweep in ipairs(old) do
    for _, other in ipairs(new) do
      -- A shard may have no rows of a sweep, so only the numbers tell namesakes apart.
      local a, b = sweep.header, other.header
      local by_number = (a.shard or b.shard) and a.script_hash and a.script_hash == b.script_hash
      local is_twin = other.name == sweep.name and (not by_number or other.number == sweep.number)
      if is_twin and not taken[other] then
        found[sweep], taken[other] = other, true
        break
      end
    end
  end
  return found
end

---@param old ropelab.SavedSweep
---@param new ropelab.SavedSweep
---@return fun(point: ropelab.Params): string # a key, alike whether a default is stated or left out
function counterparts.point_key(old, new)
  local shared, others = {}, new.outline.case_defaults or {}
  for name, value in pairs(old.outline.case_defaults or {}) do
    shared[name] = params.key(value) == params.key(others[name]) and params.key(value) or nil
  end
  return function(point)
    local stated = {}
    for name, value in pairs(point) do
      if shared[name] ~= params.key(value) then
        stated[name] = value
      end
    end
    return params.key(stated)
  end
end

return counterparts
