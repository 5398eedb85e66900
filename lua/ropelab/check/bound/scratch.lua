-- Tensor arithmetic for the formulas of bounds. Each result is freed by the first operation that
-- reads it, unless it is held, so a long formula takes the memory of a few tensors. Nil stands for
-- an error of zero, and costs no pass.
local finally = require "ropelab.base.finally"
local plain = require "ropelab.check.bound.plain"

local scratch = {}

local INF = math.huge

---@type table<ropelab.Tensor, "once"|"held">
local temporaries = {}
local careful = false

---Calls a function that makes a tensor, and frees the arguments that were only waiting for it.
---@param make function
---@param ... any
---@return any
function scratch.call(make, ...)
  local result = make(...)
  for i = 1, select("#", ...) do
    local argument = select(i, ...)
    if temporaries[argument] == "once" then
      temporaries[argument] = nil
      argument:free()
    end
  end
  if type(result) == "table" then
    temporaries[result] = "once"
  end
  return result
end

---A tensor operation, by its name.
---@param name string
---@param ... any
---@return any
function scratch.op(name, ...)
  return scratch.call(plain[name], ...)
end

local op = scratch.op

---Keeps a result for several uses, to the end of the scope.
---@generic T
---@param tensor T
---@return T
function scratch.hold(tensor)
  if temporaries[tensor] then
    temporaries[tensor] = "held"
  end
  return tensor
end

local hold = scratch.hold

---Makes a held result's next use its last.
---@generic T
---@param tensor T
---@return T
function scratch.last(tensor)
  if temporaries[tensor] then
    temporaries[tensor] = "once"
  end
  return tensor
end

---A dense tensor of this shape that outlives the scope, and shares its storage with no operand.
---@param tensor ropelab.Tensor
---@param shape integer[]
---@return ropelab.Tensor
function scratch.keep(tensor, shape)
  local spread = tensor:expand(shape)
  local kept = temporaries[tensor] == "once" and spread:contiguous() or spread:clone()
  spread:free()
  return kept
end

---Runs formulas, and frees all that they leave.
---@param body fun(): any
---@param with_infinities? boolean whether to spend passes on keeping NaN out of the formulas
---@return any
function scratch.scope(body, with_infinities)
  local outer, was_careful = temporaries, careful
  temporaries, careful = {}, with_infinities == true
  return finally(body, function()
    for tensor in pairs(temporaries) do
      tensor:free()
    end
    temporaries, careful = outer, was_careful
  end)
end

---@return boolean # whether the scope was opened for values that are not all finite
function scratch.has_infinities()
  return careful
end

---@param tensor ropelab.Tensor
---@param instead number
---@return ropelab.Tensor
local function unless_nan(tensor, instead)
  if not careful then
    return tensor
  end
  return op("where", op("eq", hold(tensor), tensor), scratch.last(tensor), instead)
end

---Evaluates the formula of an error. Most data are finite, so it first runs with no care for
---infinities, and again only if that shows.
---@param shape integer[]
---@param formula fun(): ropelab.Tensor?
---@return ropelab.Tensor? # dense, with no NaN; nil where it is zero throughout
function scratch.error(shape, formula)
  local total = 0
  ---@return ropelab.Tensor?
  local function attempt()
    local found = formula()
    found = found and unless_nan(found, INF)
    total = found and found:sum() or 0
    return found and total > 0 and (careful or total < INF) and scratch.keep(found, shape) or nil
  end
  local found = scratch.scope(attempt)
  if total < INF then
    return found
  end
  return scratch.scope(attempt, true)
end

---@param a any
---@param b any
---@return any
function scratch.add(a, b)
  return a and b and op("__add", a, b) or a or b
end

---A product in which zero times infinity is zero.
---@param a any
---@param b any
---@return any
function scratch.times(a, b)
  return a and b and unless_nan(op("__mul", a, b), 0)
end

---@param tensor ropelab.Tensor
---@return ropelab.Tensor # in f64
function scratch.wide(tensor)
  return tensor.dtype == "f64" and tensor or op("to", tensor, { dtype = "f64" })
end

---Absolute values. An infinity or a NaN is not rounded, so its size counts as zero.
---@param tensor ropelab.Tensor
---@return ropelab.Tensor
function scratch.size(tensor)
  local size = op("abs", scratch.wide(tensor))
  return careful and op("where", op("lt", hold(size), INF), scratch.last(size), 0) or size
end

---The distance between values, which is zero between equal infinities.
---@param a ropelab.Tensor
---@param b ropelab.Tensor
---@return ropelab.Tensor
function scratch.gap(a, b)
  return unless_nan(op("abs", op("__sub", scratch.wide(a), b)), 0)
end

---The most that a kernel may hold for each element.
---@param x ropelab.Bounded
---@return ropelab.Tensor
function scratch.upper(x)
  return x.error and unless_nan(op("__add", x.value, x.error), INF) or scratch.wide(x.value)
end

---The least that a kernel may hold for each element.
---@param x ropelab.Bounded
---@return ropelab.Tensor
function scratch.lower(x)
  return x.error and unless_nan(op("__sub", x.value, x.error), -INF) or scratch.wide(x.value)
end

---The error of a function that never falls as an operand rises.
---@param value ropelab.Tensor its result
---@param apply fun(side: fun(x: ropelab.Bounded): ropelab.Tensor): ropelab.Tensor
---@return ropelab.Tensor
function scratch.between(value, apply)
  local below = scratch.gap(apply(scratch.lower), value)
  return op("maximum", below, scratch.gap(apply(scratch.upper), value))
end

---@param condition ropelab.Tensor
---@return number # of the elements that are true
function scratch.count(condition)
  return op("sum", condition)
end

return scratch
