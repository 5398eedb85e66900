-- Moves sizes that make no problem, as where one must divide another, to near ones that do.
local tables = require "ropelab.base.tables"

local NEIGHBOURS, LARGEST_UNIT = 16, 2 ^ 17

---The values to try for a size: its neighbours, and the multiples next to it of each power of two,
---and of each factor of a default, since the defaults are known to make a problem.
---@param parameters ropelab.Parameters
---@param wanted integer
---@return integer[] # the nearest first
local function candidates(parameters, wanted)
  local list, seen = {}, {}
  ---@param size integer
  local function offer(size)
    list[#list + 1] = size >= 1 and not seen[size] and size or nil
    seen[size] = true
  end
  ---@param unit integer
  local function offer_multiples(unit)
    offer(math.floor(wanted / unit) * unit)
    offer(math.ceil(wanted / unit) * unit)
  end
  for size = wanted - NEIGHBOURS, wanted + NEIGHBOURS do
    offer(size)
  end
  for power = 1, math.log(LARGEST_UNIT, 2) do
    offer_multiples(2 ^ power)
  end
  for _, name in ipairs(parameters.sizes) do
    local default = parameters.defaults[name]
    for factor = 1, math.sqrt(default) do
      if default % factor == 0 then
        offer_multiples(factor)
        offer_multiples(default / factor)
      end
    end
  end
  table.sort(list, function(a, b)
    local nearer = math.abs(a - wanted) - math.abs(b - wanted)
    return nearer < 0 or nearer == 0 and a > b
  end)
  return list
end

---An edge is there to be passed, so the values up to twice as large go first.
---@param list integer[]
---@param edge integer
---@return integer[]
local function upward_first(list, edge)
  local sorted = {}
  for _, is_first in ipairs { true, false } do
    for _, size in ipairs(list) do
      sorted[#sorted + 1] = (size >= edge and size <= 2 * edge) == is_first and size or nil
    end
  end
  return sorted
end

---Any problem at which one size has a given value. The others are tried as wanted and at their
---defaults, and then grown with it, as they must be if they are its multiples or its limits.
---@param parameters ropelab.Parameters
---@param is_problem fun(values: ropelab.Params): boolean
---@param wanted ropelab.Params
---@param lead string
---@param size integer
---@return ropelab.Params?
local function anchor(parameters, is_problem, wanted, lead, size)
  local defaults, usual, scaled = parameters.defaults, {}, {}
  for _, name in ipairs(parameters.sizes) do
    usual[name], scaled[name] = defaults[name], defaults[name] * size
  end
  local starts = { {}, usual }
  for _, name in ipairs(parameters.sizes) do
    starts[#starts + 1] = tables.merge(usual, { [name] = size })
    starts[#starts + 1] = tables.merge(usual, { [name] = scaled[name] })
  end
  starts[#starts + 1] = scaled
  for _, start in ipairs(starts) do
    local values = tables.merge(tables.merge(wanted, start), { [lead] = size })
    if is_problem(values) then
      return values
    end
  end
end

---@param parameters ropelab.Parameters
---@param is_problem fun(values: ropelab.Params): boolean
---@param wanted ropelab.Params
---@param edges string[] the sizes that the case is about; the first moves least
---@return ropelab.Params? # nil if none was found
return function(parameters, is_problem, wanted, edges)
  local lead, lists, values = edges[1], {}, nil
  for _, name in ipairs(parameters.sizes) do
    lists[name] = candidates(parameters, wanted[name])
  end
  for _, name in ipairs(edges) do
    lists[name] = upward_first(lists[name], wanted[name])
  end
  for _, size in ipairs(lists[lead]) do
    values = values or anchor(parameters, is_problem, wanted, lead, size)
  end
  if not values then
    return nil
  end
  -- Twice, since moving one size can free another.
  for _ = 1, 2 do
    for _, name in ipairs(parameters.sizes) do
      local known = values[name]
      for _, size in ipairs(name ~= lead and lists[name] or {}) do
        values[name] = size
        if size == known or is_problem(values) then
          break
        end
        values[name] = known
      end
    end
  end
  return values
end
