-- The rules of operations that choose or cut, and lose nothing themselves. An operand that lies
-- within its error of an edge may fall on either side.
local scratch = require "ropelab.check.bound.scratch"

local add, gap, hold, op = scratch.add, scratch.gap, scratch.hold, scratch.op
local between = scratch.between

---@type table<string, ropelab.Rule>
local edges = {}

function edges.abs(_, x)
  return x.error
end

edges.__unm = edges.abs

for _, name in ipairs { "maximum", "minimum" } do
  edges[name] = function(step, a, b)
    return (a.error or b.error)
      and between(step.value, function(side)
        return op(name, side(a), side(b))
      end)
  end
end

function edges.clamp(step, x, low, high)
  return (x.error or low and low.error or high and high.error)
    and between(step.value, function(side)
      local raised = low and op("maximum", side(x), side(low)) or side(x)
      return high and op("minimum", raised, side(high)) or raised
    end)
end

for _, name in ipairs { "floor", "round" } do
  edges[name] = function(step, x)
    return x.error and between(step.value, function(side)
      return op(name, side(x))
    end)
  end
end

for _, name in ipairs { "lt", "le", "gt", "ge", "eq", "ne" } do
  edges[name] = function(_, a, b)
    local reach = hold(add(a.error, b.error))
    if reach then
      local near = op("le", gap(a.value, b.value), reach)
      return op("where", op("gt", reach, 0), scratch.wide(near), 0)
    end
  end
end

function edges.where(_, condition, a, b)
  local either = a.error or b.error
  local chosen = either and op("where", condition.value, a.error or 0, b.error or 0)
  if not condition.error then
    return chosen
  end
  local other = either and op("where", condition.value, b.error or 0, a.error or 0)
  local swapped = op("where", op("gt", condition.error, 0), add(gap(a.value, b.value), other), 0)
  return chosen and op("maximum", chosen, swapped) or swapped
end

return edges
