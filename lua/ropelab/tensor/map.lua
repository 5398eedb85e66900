-- Runs an elementwise operation of C's table on tensors and numbers.
local dtype = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local memory = require "ropelab.base.memory"
local native = require "ropelab.base.native"
local promotion = require "ropelab.tensor.promotion"

local C = native.C

---@type table<integer, { arity: integer, result: integer }>
local OPS = {}
for op = 0, C.RL_OP_COUNT - 1 do
  ---@type any
  local info = ffi.new "rl_op_info"
  native.check(C.rl_op_describe(op, info))
  OPS[op] = { arity = info.arity, result = info.result }
end

local NOT_NUMBERS = 'convert it first with to; "and" is *, "or" is rl.maximum and "not" is eq(0)'

-- What the result's dtype would turn into something other than arithmetic.
---@type table<integer, table<integer, string>>
local REFUSED = {
  [C.RL_BOOL] = {
    [C.RL_OP_ADD] = "bool cannot be added to bool; " .. NOT_NUMBERS,
    [C.RL_OP_SUB] = "bool cannot be subtracted from bool; " .. NOT_NUMBERS,
    [C.RL_OP_NEG] = "bool cannot be negated; " .. NOT_NUMBERS,
  },
  [C.RL_U8] = { [C.RL_OP_NEG] = "u8 cannot be negated; convert it first with to" },
}

---The dtype that the values promote to. Numbers alone give f64.
---@param where string
---@param operands (ropelab.Tensor|number)[]
---@param views table<integer, any> of those that are tensors
---@param first integer the first operand that is a value
---@return integer
local function promote(where, operands, views, first)
  local id
  for i = first, #operands do
    if views[i] then
      id = promotion.of_dtypes(where, id or views[i].dtype, views[i].dtype)
    end
  end
  id = id or C.RL_F64
  for i = first, #operands do
    if not views[i] then
      id = promotion.with_number(id, operands[i] --[[@as number]])
    end
  end
  return id
end

---@param where string
---@param op integer
---@param operands (ropelab.Tensor|number)[]
---@param views table<integer, any>
---@return integer
local function result_dtype(where, op, operands, views)
  local rule = OPS[op].result
  if rule == C.RL_RESULT_BOOL then
    return C.RL_BOOL
  end
  local id = promote(where, operands, views, op == C.RL_OP_WHERE and 2 or 1)
  if rule == C.RL_RESULT_CHOSEN then
    return id
  end
  promotion.refuse_fp8(where, id)
  if REFUSED[id] and REFUSED[id][op] then
    errors.raise("%s: %s", where, REFUSED[id][op])
  end
  -- Fractions of integers are f64, which holds any position exactly.
  return rule == C.RL_RESULT_FLOATING and dtype.is_integer(id) and C.RL_F64 or id
end

local new_fill = ffi.typeof "rl_fill"

---@param where string
---@param number number
---@param dtype_id integer
---@param device_id integer
---@return ropelab.Tensor
local function scalar(where, number, dtype_id, device_id)
  local tensor = handle.allocate(where, 0, nil, dtype_id, device_id)
  local fill = new_fill(C.RL_FILL_CONSTANT, number)
  memory.call(where, C.rl_tensor_fill, handle.of(where, "self", tensor), fill)
  return tensor
end

---@param where string
---@param op integer
---@param names string[] of the operands, for messages
---@param ... ropelab.Tensor|number the operands
---@return ropelab.Tensor
return function(where, op, names, ...)
  local operands, views, tensors = { ... }, {}, {}
  for i = 1, OPS[op].arity do
    if type(operands[i]) ~= "number" then
      views[i] = handle.operand(where, names[i], operands[i])
      tensors[#tensors + 1] = views[i]
    end
  end
  if #tensors == 0 then
    errors.raise("%s: %s must be a tensor", where, table.concat(names, " or "))
  end
  local first = tensors[1]
  local result = result_dtype(where, op, operands, views)
  local ndim, sizes = promotion.broadcast(where, tensors)
  local out, numbers = handle.allocate(where, ndim, sizes, result, first.device), {}
  for i, number in ipairs(operands) do
    if type(number) == "number" then
      local held = OPS[op].result == C.RL_RESULT_BOOL and promotion.compared_as(number, first.dtype)
        or promotion.holder(number, result)
      numbers[#numbers + 1] = scalar(where, number, held, first.device)
      views[i] = handle.of(where, names[i], numbers[#numbers])
    end
  end
  local target = handle.of(where, "self", out)
  if op == C.RL_OP_WHERE then
    memory.call(where, C.rl_tensor_where, target, views[1], views[2], views[3])
  else
    memory.call(where, C.rl_tensor_map, target, op, views[1], views[2])
  end
  for _, number in ipairs(numbers) do
    number:free()
  end
  return out
end
