-- Matrix products.
local dtype = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local handle = require "ropelab.tensor.handle"
local memory = require "ropelab.base.memory"
local promotion = require "ropelab.tensor.promotion"

local C = require("ropelab.base.native").C

---@class ropelab.Tensor
local Tensor = handle.methods

local WHERE = "tensor:matmul"

---@param left ropelab.Tensor
---@param right ropelab.Tensor
---@return ropelab.Tensor
local function multiply(left, right)
  local a, b = handle.of(WHERE, "self", left), handle.of(WHERE, "other", right)
  local id = promotion.of_dtypes(WHERE, a.dtype, b.dtype)
  promotion.refuse_fp8(WHERE, id)
  local ndim, sizes = promotion.broadcast(WHERE, { a, b }, 2)
  sizes[ndim], sizes[ndim + 1] = a.shape[a.ndim - 2], b.shape[b.ndim - 1]
  id = dtype.is_integer(id) and C.RL_F64 or id
  local out = handle.allocate(WHERE, ndim + 2, sizes, id, a.device)
  memory.call(WHERE, C.rl_tensor_matmul, handle.of(WHERE, "self", out), a, b)
  return out
end

---The matrix product over the last two dimensions; the others broadcast. As in NumPy, one dimension
---is a row on the left and a column on the right. It accumulates in f64, and rounds once to the
---promoted dtype, which for integers is f64.
---@param other ropelab.Tensor
---@return ropelab.Tensor
function Tensor:matmul(other)
  local apply = handle.stand_in(other)
  if apply then
    return apply("matmul", self, other)
  end
  local a, b = handle.of(WHERE, "self", self), handle.of(WHERE, "other", other)
  if a.ndim == 0 or b.ndim == 0 or a.shape[a.ndim - 1] ~= b.shape[math.max(b.ndim - 2, 0)] then
    local rule = "%s: shapes %s and %s cannot be multiplied; they must be [..., m, k] and "
      .. "[..., k, n], or [k]"
    errors.raise(rule, WHERE, handle.show_shape(a), handle.show_shape(b))
  elseif a.ndim > 1 and b.ndim > 1 then
    return multiply(self, other)
  end
  local left = a.ndim == 1 and self:unsqueeze(1) or self:to {}
  local right = b.ndim == 1 and other:unsqueeze(2) or other:to {}
  local product = multiply(left, right)
  local shape = product.shape
  if a.ndim == 1 then
    table.remove(shape, #shape - 1)
  end
  if b.ndim == 1 then
    table.remove(shape)
  end
  local result = product:view(shape)
  for _, temporary in ipairs { left, right, product } do
    temporary:free()
  end
  return result
end
