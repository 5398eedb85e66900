-- The rules of arithmetic and of the elementary functions. Each gives the error of its result, from
-- the result's value and the operands. The constants cover CUDA's fast intrinsics.
local rounding = require "ropelab.check.bound.rounding"
local scratch = require "ropelab.check.bound.scratch"

local add, gap, hold, op = scratch.add, scratch.gap, scratch.hold, scratch.op
local size, times = scratch.size, scratch.times
local U, lose = rounding.U, rounding.lose

---@class ropelab.Step
---@field value ropelab.Tensor the result
---@field exact boolean whether the step itself loses nothing, as with integers
---@field most number the size past which a kernel's intermediate results overflow

---@alias ropelab.Rule fun(step: ropelab.Step, ...: any): ropelab.Tensor?

---@type table<string, ropelab.Rule>
local smooth = {}

---What is lost if a sum's accumulator starts from the other operand, as from a bias.
---@param step ropelab.Step
---@param sum ropelab.Bounded
---@param start ropelab.Bounded
---@return ropelab.Tensor?
local function started_from(step, sum, start)
  if sum.terms and sum.value:numel() == step.value:numel() then
    return op("__mul", add(size(start.value), start.error), 2 * sum.terms * U)
  end
end

function smooth.__add(step, a, b)
  local carried = add(a.error, b.error)
  if step.exact then
    return carried
  end
  -- By the operands' sizes, not the result's, so a kernel may regroup a + b + c or (a - b) * c.
  local lost = op("__mul", add(size(a.value), size(b.value)), U)
  lost = add(lost, add(started_from(step, a, b), started_from(step, b, a)))
  return add(add(lost, times(carried, 1 + U)), rounding.FLUSHED)
end

smooth.__sub = smooth.__add

function smooth.__mul(step, a, b)
  local carried = add(
    b.error and times(add(size(a.value), a.error), b.error),
    a.error and times(size(b.value), a.error)
  )
  if step.exact then
    return carried
  end
  return lose(step.value, carried, U)
end

---The least size that a kernel may hold for each element.
---@param x ropelab.Bounded
---@return ropelab.Tensor
local function least_size(x)
  local sizes = op("abs", scratch.wide(x.value))
  return x.error and op("maximum", scratch.lower { value = sizes, error = x.error }, 0) or sizes
end

function smooth.__div(step, a, b)
  local carried
  if a.error or b.error then
    local reciprocal = hold(op("__div", 1, least_size(b)))
    local change = b.error and op("__div", times(b.error, reciprocal), op("abs", b.value))
    carried = add(times(a.error, reciprocal), change and times(size(a.value), change))
  end
  -- A huge divisor, as in x / (1 + exp(-x)), overflows or has its reciprocal flushed, and gives 0.
  local huge = hold(op("gt", add(size(b.value), b.error), step.most))
  if scratch.count(huge) > 0 then
    local vanishes = op("where", huge, op("lt", size(a.value), step.most), huge)
    carried = add(carried, op("where", vanishes, size(step.value), 0))
  end
  return lose(step.value, carried, 4 * U)
end

---How far a monotonic function moves over its operand's interval.
---@param name string
---@param step ropelab.Step
---@param x ropelab.Bounded
---@param least? number where its domain starts
---@return ropelab.Tensor?
local function moved(name, step, x, least)
  return x.error
    and scratch.between(step.value, function(side)
      return op(name, least and op("maximum", side(x), least) or side(x))
    end)
end

---@param x ropelab.Bounded
---@param constant number
---@param slope number
---@return ropelab.Tensor # (constant + slope |x|) u
local function growing(x, constant, slope)
  return add(op("__mul", add(size(x.value), x.error), slope * U), constant * U)
end

function smooth.exp(step, x)
  local carried = x.error and gap(op("exp", scratch.upper(x)), step.value)
  return lose(step.value, carried, op("minimum", growing(x, 6, 3), 1))
end

function smooth.sigmoid(step, x)
  -- The error of exp(-x) matters only where that is large.
  local share = add(op("__mul", size(op("minimum", scratch.lower(x), 0)), 3 * U), 12 * U)
  return lose(step.value, moved("sigmoid", step, x), share)
end

-- In units of u. Fast forms of log, tanh and erf err absolutely near their zeros.
local MONOTONIC = {
  sqrt = { share = 6, least = 0 },
  rsqrt = { share = 6, least = 0 },
  log = { share = 6, amount = 8, least = 0 },
  tanh = { share = 4, amount = 8 },
  erf = { share = 4, amount = 12 },
}

for name, rule in pairs(MONOTONIC) do
  smooth[name] = function(step, x)
    local carried = moved(name, step, x, rule.least)
    return lose(step.value, carried, rule.share * U, rule.amount and rule.amount * U)
  end
end

function smooth.sin(_, x)
  return op("minimum", add(x.error, growing(x, 12, 3)), 2)
end

smooth.cos = smooth.sin

---A power is monotonic in the base's size and in the exponent, so its extremes are at the corners.
---@param step ropelab.Step
---@param a ropelab.Bounded
---@param b ropelab.Bounded
---@return ropelab.Tensor?
local function moved_power(step, a, b)
  if not (a.error or b.error) then
    return nil
  end
  local result, farthest = hold(op("abs", step.value)), nil
  local bases = { hold(least_size(a)), a.error and hold(add(op("abs", a.value), a.error)) }
  local exponents = { hold(scratch.lower(b)), b.error and hold(scratch.upper(b)) }
  for _, base in ipairs(bases) do
    for _, exponent in ipairs(exponents) do
      local distance = gap(op("__pow", base, exponent), result)
      farthest = farthest and op("maximum", farthest, distance) or distance
    end
  end
  return farthest
end

function smooth.__pow(step, a, b)
  local carried = moved_power(step, a, b)
  if step.exact then
    return carried
  elseif b.number and b.number % 1 == 0 then
    return lose(step.value, carried, (8 + math.abs(b.number)) * U)
  end
  -- As exp2(b log2(a)), whose logarithm errs absolutely near 1 and relatively elsewhere.
  local logarithm = op("__mul", size(op("log", op("abs", step.value))), 8 * U)
  return lose(step.value, carried, add(logarithm, growing(b, 8, 4)))
end

return smooth
