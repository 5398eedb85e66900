-- Arithmetic on tensors: enough to write a reference in Lua.
local dtype = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local handle = require "ropelab.tensor.handle"
local memory = require "ropelab.base.memory"
local validate = require "ropelab.base.validate"

local C = require("ropelab.base.native").C

---@class ropelab.Tensor
local Tensor = handle.methods

local arithmetic = {}

---The dtype that holds both, as in PyTorch.
---@param a integer
---@param b integer
---@return integer
local function promote(a, b)
  if a == b then
    return a
  elseif dtype.is_integer(a) ~= dtype.is_integer(b) then
    return dtype.is_integer(a) and b or a
  elseif dtype.is_integer(a) then
    return C.RL_I64
  end
  return (a == C.RL_F64 or b == C.RL_F64) and C.RL_F64 or C.RL_F32
end

---@param where string
---@param a integer[]
---@param b integer[]
---@return integer[]
local function broadcast(where, a, b)
  local shape, ndim = {}, math.max(#a, #b)
  for i = 1, ndim do
    local left, right = a[i - ndim + #a] or 1, b[i - ndim + #b] or 1
    if left ~= right and left ~= 1 and right ~= 1 then
      local first, second = handle.show_list(a), handle.show_list(b)
      errors.raise("%s: shapes %s and %s cannot be broadcast together", where, first, second)
    end
    shape[i] = left == 1 and right or left
  end
  return shape
end

---@param where string
---@param op integer
---@param dtype_id integer
---@param a ropelab.Tensor
---@param b? ropelab.Tensor
---@return ropelab.Tensor
local function map(where, op, dtype_id, a, b)
  -- Fractions of integers are f64, which holds any position exactly.
  if
    dtype.is_integer(dtype_id) and (op == C.RL_OP_DIV or op == C.RL_OP_SIN or op == C.RL_OP_COS)
  then
    dtype_id = C.RL_F64
  end
  local ndim, sizes =
    handle.sizes(where, "shape", b and broadcast(where, a.shape, b.shape) or a.shape)
  local out = handle.allocate(where, ndim, sizes, dtype_id, handle.of(where, "self", a).device)
  local left, right = handle.of(where, "self", a), b and handle.of(where, "self", b)
  memory.call(where, C.rl_tensor_map, handle.of(where, "self", out), op, left, right)
  return out
end

---A number as an operand beside a tensor, and the dtype of their result.
---@param where string
---@param number number
---@param beside any the tensor's C view
---@return ropelab.Tensor
---@return integer
local function scalar(where, number, beside)
  local result, held = beside.dtype, C.RL_F64
  if dtype.is_integer(result) then
    local whole = number == math.floor(number) and math.abs(number) <= validate.MAX_INTEGER
    held = whole and C.RL_I64 or C.RL_F64
    result = whole and math.abs(number) < 2 ^ 31 and result or held
  end
  return handle.allocate(where, 0, nil, held, beside.device):fill(number), result
end

---@param symbol string
---@param op integer
---@return fun(a: any, b: any): ropelab.Tensor
local function operator(symbol, op)
  local where = "tensor " .. symbol
  return function(a, b)
    local left = type(a) ~= "number" and handle.of(where, "the left operand", a)
    local right = type(b) ~= "number" and handle.of(where, "the right operand", b)
    local result
    if not left then
      a, result = scalar(where, a, right)
    elseif not right then
      b, result = scalar(where, b, left)
    else
      result = promote(left.dtype, right.dtype)
    end
    return map(where, op, result, a, b)
  end
end

---@param where string
---@param op integer
---@param tensor ropelab.Tensor
---@return ropelab.Tensor
local function unary(where, op, tensor)
  return map(where, op, handle.of(where, "self", tensor).dtype, tensor)
end

handle.metatable.__add = operator("+", C.RL_OP_ADD)
handle.metatable.__sub = operator("-", C.RL_OP_SUB)
handle.metatable.__mul = operator("*", C.RL_OP_MUL)
handle.metatable.__div = operator("/", C.RL_OP_DIV)

---@param tensor ropelab.Tensor
---@return ropelab.Tensor
function handle.metatable.__unm(tensor)
  return unary("tensor -", C.RL_OP_NEG, tensor)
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

---The size of each element.
---@return ropelab.Tensor
function Tensor:abs()
  return unary("tensor:abs", C.RL_OP_ABS, self)
end

---@param where string
---@param op integer
---@param tensor ropelab.Tensor
---@param dims any
---@param ... any
---@return any
local function reduce(where, op, tensor, dims, ...)
  local view = handle.of(where, "self", tensor)
  validate.no_more(where, "give several dimensions as a list; none of them is kept", ...)
  local folded = {}
  for _, dim in ipairs(validate.is_list(dims) and dims or { dims }) do
    folded[handle.dim(where, "dim", view, dim) + 1] = true
  end
  local shape, kept = tensor.shape, {}
  for dim, size in ipairs(shape) do
    if dims == nil or folded[dim] then
      shape[dim] = 1
    else
      kept[#kept + 1] = size
    end
  end
  local ndim, sizes = handle.sizes(where, "shape", shape)
  local out = handle.allocate(where, ndim, sizes, C.RL_F64, view.device)
  memory.call(
    where,
    C.rl_tensor_reduce,
    handle.of(where, "self", out),
    op,
    handle.of(where, "self", tensor)
  )
  local result = out:view(kept)
  out:free()
  if dims ~= nil then
    return result
  end
  local number = result:get()
  result:free()
  return number
end

---Adds the elements in f64. Over given dimensions, the answer is an f64 tensor without them.
---@param dims? integer|integer[]
---@return any # a number, without `dims`
function Tensor:sum(dims, ...)
  return reduce("tensor:sum", C.RL_OP_ADD, self, dims, ...)
end

---The largest element, or NaN if there is one. Over given dimensions, as in `sum`.
---@param dims? integer|integer[]
---@return any # a number, without `dims`
function Tensor:max(dims, ...)
  return reduce("tensor:max", C.RL_OP_MAX, self, dims, ...)
end

---Joins tensors along one dimension.
---@param tensors ropelab.Tensor[]
---@param dim? integer the last, by default
---@return ropelab.Tensor
function arithmetic.cat(tensors, dim)
  local where = "rl.cat"
  local first = handle.of(where, "tensors[1]", validate.list(where, "tensors", tensors)[1])
  dim = handle.dim(where, "dim", first, dim == nil and first.ndim or dim) + 1
  local shape, dtype_id, total = tensors[1].shape, first.dtype, 0
  for i, tensor in ipairs(tensors) do
    local name = "tensors[" .. i .. "]"
    dtype_id = promote(dtype_id, handle.of(where, name, tensor).dtype)
    shape[dim] = tensor.shape[dim] or shape[dim]
    local wanted = handle.show_list(shape) .. " on " .. tensors[1].device
    local found = handle.show_list(tensor.shape) .. " on " .. tensor.device
    if found ~= wanted then
      errors.raise("%s: %s must have shape %s, got %s", where, name, wanted, found)
    end
    total = total + shape[dim]
  end
  shape[dim] = total
  local ndim, sizes = handle.sizes(where, "shape", shape)
  local out, filled = handle.allocate(where, ndim, sizes, dtype_id, first.device), 0
  for _, tensor in ipairs(tensors) do
    out:narrow(dim, filled + 1, tensor.shape[dim]):copy(tensor):free()
    filled = filled + tensor.shape[dim]
  end
  return out
end

return arithmetic
