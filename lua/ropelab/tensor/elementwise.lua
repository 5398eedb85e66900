-- Elementwise arithmetic, functions and comparisons.
local dtype = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local handle = require "ropelab.tensor.handle"
local map = require "ropelab.tensor.map"
local promotion = require "ropelab.tensor.promotion"
local storage = require "ropelab.tensor.storage"

local C = require("ropelab.base.native").C

---@class ropelab.Tensor
local Tensor = handle.methods

local elementwise = {}

local SIDES = { "the left operand", "the right operand" }
local SELF_AND_OTHER = { "self", "other" }

---@param name string the metamethod's
---@param symbol string
---@param op integer
local function define_operator(name, symbol, op)
  local where = "tensor " .. symbol
  handle.metatable[name] = function(a, b)
    local apply = handle.stand_in(b) or handle.stand_in(a)
    if apply then
      return apply(name, a, b)
    end
    return map(where, op, SIDES, a, b)
  end
end

define_operator("__add", "+", C.RL_OP_ADD)
define_operator("__sub", "-", C.RL_OP_SUB)
define_operator("__mul", "*", C.RL_OP_MUL)
define_operator("__div", "/", C.RL_OP_DIV)
define_operator("__pow", "^", C.RL_OP_POW)

function handle.metatable.__mod()
  errors.raise "tensors have no %%; for a %% b, write a - (a / b):floor() * b"
end

---@param where string
---@param op integer
---@param tensor ropelab.Tensor
---@return ropelab.Tensor
local function unary(where, op, tensor)
  handle.of(where, "self", tensor)
  return map(where, op, SELF_AND_OTHER, tensor)
end

---@param tensor ropelab.Tensor
---@return ropelab.Tensor
function handle.metatable.__unm(tensor)
  return unary("tensor -", C.RL_OP_NEG, tensor)
end

---The size of each element.
---@return ropelab.Tensor
function Tensor:abs()
  return unary("tensor:abs", C.RL_OP_ABS, self)
end

---The sine of each element.
---@return ropelab.Tensor
function Tensor:sin()
  return unary("tensor:sin", C.RL_OP_SIN, self)
end

---The cosine of each element.
---@return ropelab.Tensor
function Tensor:cos()
  return unary("tensor:cos", C.RL_OP_COS, self)
end

---e to the power of each element.
---@return ropelab.Tensor
function Tensor:exp()
  return unary("tensor:exp", C.RL_OP_EXP, self)
end

---The natural logarithm of each element.
---@return ropelab.Tensor
function Tensor:log()
  return unary("tensor:log", C.RL_OP_LOG, self)
end

---The square root of each element.
---@return ropelab.Tensor
function Tensor:sqrt()
  return unary("tensor:sqrt", C.RL_OP_SQRT, self)
end

---One over the square root of each element.
---@return ropelab.Tensor
function Tensor:rsqrt()
  return unary("tensor:rsqrt", C.RL_OP_RSQRT, self)
end

---The hyperbolic tangent of each element.
---@return ropelab.Tensor
function Tensor:tanh()
  return unary("tensor:tanh", C.RL_OP_TANH, self)
end

---1 / (1 + exp(-x)) of each element.
---@return ropelab.Tensor
function Tensor:sigmoid()
  return unary("tensor:sigmoid", C.RL_OP_SIGMOID, self)
end

---The error function of each element.
---@return ropelab.Tensor
function Tensor:erf()
  return unary("tensor:erf", C.RL_OP_ERF, self)
end

---Each element rounded down to a whole number.
---@return ropelab.Tensor
function Tensor:floor()
  return unary("tensor:floor", C.RL_OP_FLOOR, self)
end

-- From here up f64 holds only whole numbers, so adding this rounds a smaller size, ties to even.
local WHOLE = 2 ^ 52

---Each element rounded to the nearest whole number, and a tie to the even one.
---@return ropelab.Tensor
function Tensor:round()
  promotion.refuse_fp8("tensor:round", handle.of("tensor:round", "self", self).dtype)
  if dtype.TRAITS[self.dtype].is_integer then
    return self:clone()
  end
  local wide = self:to { dtype = "f64" }
  local size, is_negative, is_zero = wide:abs(), wide:lt(0), wide:eq(0)
  local is_large, raised = size:ge(WHOLE), size + WHOLE
  local whole = raised - WHOLE
  storage.free { size, raised }
  local negated, is_kept = -whole, elementwise.maximum(is_large, is_zero) -- -0 keeps its sign
  local signed = elementwise.where(is_negative, negated, whole)
  storage.free { negated, whole }
  local chosen = elementwise.where(is_kept, wide, signed)
  local result = chosen:to { dtype = self.dtype }
  storage.free { wide, is_negative, is_zero, is_large, is_kept, signed, chosen }
  return result
end

---@param name string the method's
---@param op integer
---@param tensor ropelab.Tensor
---@param other ropelab.Tensor|number
---@return ropelab.Tensor
local function comparison(name, op, tensor, other)
  local apply = handle.stand_in(other)
  if apply then
    return apply(name, tensor, other)
  end
  local where = "tensor:" .. name
  handle.of(where, "self", tensor)
  return map(where, op, SELF_AND_OTHER, tensor, other)
end

---Where this is less than `other`, as bool.
---@param other ropelab.Tensor|number
---@return ropelab.Tensor
function Tensor:lt(other)
  return comparison("lt", C.RL_OP_LT, self, other)
end

---Where this is at most `other`, as bool.
---@param other ropelab.Tensor|number
---@return ropelab.Tensor
function Tensor:le(other)
  return comparison("le", C.RL_OP_LE, self, other)
end

---Where this is greater than `other`, as bool.
---@param other ropelab.Tensor|number
---@return ropelab.Tensor
function Tensor:gt(other)
  return comparison("gt", C.RL_OP_GT, self, other)
end

---Where this is at least `other`, as bool.
---@param other ropelab.Tensor|number
---@return ropelab.Tensor
function Tensor:ge(other)
  return comparison("ge", C.RL_OP_GE, self, other)
end

---Where this equals `other`, as bool. NaN equals nothing.
---@param other ropelab.Tensor|number
---@return ropelab.Tensor
function Tensor:eq(other)
  return comparison("eq", C.RL_OP_EQ, self, other)
end

---Where this differs from `other`, as bool. NaN differs from everything.
---@param other ropelab.Tensor|number
---@return ropelab.Tensor
function Tensor:ne(other)
  return comparison("ne", C.RL_OP_NE, self, other)
end

---Each element, raised to `low` and then lowered to `high`. Either may be nil. NaN stays NaN.
---@param low? ropelab.Tensor|number
---@param high? ropelab.Tensor|number
---@return ropelab.Tensor
function Tensor:clamp(low, high)
  local where, apply = "tensor:clamp", handle.stand_in(low) or handle.stand_in(high)
  if apply then
    return apply("clamp", self, low, high)
  end
  handle.of(where, "self", self)
  if low == nil and high == nil then
    errors.raise("%s: give low, high or both", where)
  elseif type(low) == "number" and type(high) == "number" and low > high then
    errors.raise("%s: low must not be above high, got %.17g and %.17g", where, low, high)
  end
  local raised = low == nil and self or map(where, C.RL_OP_MAX, { "self", "low" }, self, low)
  if high == nil then
    return raised
  end
  local result = map(where, C.RL_OP_MIN, { "self", "high" }, raised, high)
  if low ~= nil then
    raised:free()
  end
  return result
end

---@param name string the function's
---@param op integer
---@param a ropelab.Tensor|number
---@param b ropelab.Tensor|number
---@return ropelab.Tensor
local function extreme(name, op, a, b)
  local apply = handle.stand_in(a) or handle.stand_in(b)
  if apply then
    return apply(name, a, b)
  end
  return map("rl." .. name, op, { "a", "b" }, a, b)
end

---The larger of each pair of elements, or NaN if either is.
---@param a ropelab.Tensor|number
---@param b ropelab.Tensor|number
---@return ropelab.Tensor
function elementwise.maximum(a, b)
  return extreme("maximum", C.RL_OP_MAX, a, b)
end

---The smaller of each pair of elements, or NaN if either is.
---@param a ropelab.Tensor|number
---@param b ropelab.Tensor|number
---@return ropelab.Tensor
function elementwise.minimum(a, b)
  return extreme("minimum", C.RL_OP_MIN, a, b)
end

---`a` where the condition holds, and `b` elsewhere. Two numbers give f64.
---@param condition ropelab.Tensor of bool, as comparisons give
---@param a ropelab.Tensor|number
---@param b ropelab.Tensor|number
---@return ropelab.Tensor
function elementwise.where(condition, a, b)
  local apply = handle.stand_in(condition) or handle.stand_in(a) or handle.stand_in(b)
  if apply then
    return apply("where", condition, a, b)
  end
  handle.of("rl.where", "condition", condition)
  return map("rl.where", C.RL_OP_WHERE, { "condition", "a", "b" }, condition, a, b)
end

return elementwise
