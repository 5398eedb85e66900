-- Methods that give another view of the same storage.
local dtype = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local memory = require "ropelab.base.memory"
local validate = require "ropelab.base.validate"

local C = require("ropelab.base.native").C

---@class ropelab.Tensor
local Tensor = handle.methods

local new_order = ffi.typeof "int32_t[RL_MAX_DIMS]"

---Reads a new shape for the tensor, in which -1 stands for what is left.
---@param where string
---@param tensor ropelab.Tensor
---@param shape any
---@return integer ndim
---@return any sizes a C array
local function read_shape(where, tensor, shape)
  local ndim, sizes = handle.sizes(where, "shape", shape, -1)
  local unknown, product = nil, 1
  for i, size in ipairs(shape) do
    if size == -1 then
      unknown = unknown and errors.raise("%s: shape may have only one -1", where) or i
    else
      product = product * size
    end
  end
  if unknown then
    if product == 0 or tensor:numel() % product ~= 0 then
      local wanted, held = handle.show_list(shape), handle.show_list(tensor.shape)
      errors.raise("%s: shape %s does not divide the elements of %s", where, wanted, held)
    end
    sizes[unknown - 1] = tensor:numel() / product
  end
  return ndim, sizes
end

---The same elements, in the same order, under another shape. One size may be -1: what is left.
---@param shape integer[]
---@return ropelab.Tensor
function Tensor:view(shape)
  local where = "tensor:view"
  local view = handle.of(where, "self", self)
  return handle.make(where, C.rl_tensor_view, view, read_shape(where, self, shape))
end

---As `view`, but a dense copy where the strides allow no view.
---@param shape integer[]
---@return ropelab.Tensor
function Tensor:reshape(shape)
  local where = "tensor:reshape"
  local view = handle.of(where, "self", self)
  memory.make_room(view.device)
  return handle.make(where, C.rl_tensor_reshape, view, read_shape(where, self, shape))
end

---Adds a dimension of size 1, which is dimension `dim` of the result.
---@param dim integer
---@return ropelab.Tensor
function Tensor:unsqueeze(dim)
  local where = "tensor:unsqueeze"
  local view, shape = handle.of(where, "self", self), self.shape
  if view.ndim == C.RL_MAX_DIMS then
    errors.raise("%s: the tensor has %d dimensions already, the most", where, view.ndim)
  end
  table.insert(shape, handle.place(where, "dim", view.ndim + 1, dim) + 1, 1)
  return handle.make(where, C.rl_tensor_view, view, handle.sizes(where, "shape", shape))
end

---Reorders the dimensions: dimension i of the result is `dims[i]` of this tensor.
---@param dims integer[]
---@return ropelab.Tensor
function Tensor:permute(dims)
  local where = "tensor:permute"
  local view, order = handle.of(where, "self", self), new_order()
  if #validate.list(where, "dims", dims) ~= view.ndim then
    errors.raise("%s: dims must list all %d dimensions, got %d", where, view.ndim, #dims)
  end
  for i, dim in ipairs(dims) do
    order[i - 1] = handle.dim(where, "dims[" .. i .. "]", view, dim)
  end
  return handle.make(where, C.rl_tensor_permute, view, order)
end

---The same bytes as another dtype. If its size differs, the last dimension scales, and must have a
---stride of 1.
---@param name string the dtype
---@return ropelab.Tensor
function Tensor:bitcast(name)
  local where = "tensor:bitcast"
  local view = handle.of(where, "self", self)
  return handle.make(where, C.rl_tensor_bitcast, view, dtype.id(name, where))
end

---Swaps two dimensions.
---@param a integer
---@param b integer
---@return ropelab.Tensor
function Tensor:transpose(a, b)
  local where = "tensor:transpose"
  local view = handle.of(where, "self", self)
  local first, second = handle.dim(where, "a", view, a), handle.dim(where, "b", view, b)
  return handle.make(where, C.rl_tensor_transpose, view, first, second)
end

---Keeps `length` indices of one dimension, from index `first` on.
---@param dim integer
---@param first integer
---@param length integer
---@return ropelab.Tensor
function Tensor:narrow(dim, first, length)
  local where = "tensor:narrow"
  local view = handle.of(where, "self", self)
  dim = handle.dim(where, "dim", view, dim)
  local size = tonumber(view.shape[dim])
  validate.integer(where, "first", first, 1, length == 0 and size + 1 or size)
  validate.integer(where, "length", length, 0, size - first + 1)
  return handle.make(where, C.rl_tensor_narrow, view, dim, first - 1, length)
end

---Fixes one dimension at an index, and drops it.
---@param dim integer
---@param index integer
---@return ropelab.Tensor
function Tensor:select(dim, index)
  local where = "tensor:select"
  local view = handle.of(where, "self", self)
  dim = handle.dim(where, "dim", view, dim)
  validate.integer(where, "index", index, 1, tonumber(view.shape[dim]))
  return handle.make(where, C.rl_tensor_select, view, dim, index - 1)
end

---Repeats dimensions of size 1, and adds leading ones, with strides of 0.
---@param shape integer[]
---@return ropelab.Tensor
function Tensor:expand(shape)
  local where = "tensor:expand"
  local view = handle.of(where, "self", self)
  return handle.make(where, C.rl_tensor_expand, view, handle.sizes(where, "shape", shape))
end

---Any view that fits in the storage.
---@param shape integer[]
---@param strides integer[]
---@param offset? integer elements skipped from the start of the storage; by default, this view's
---@return ropelab.Tensor
function Tensor:as_strided(shape, strides, offset)
  local where = "tensor:as_strided"
  local view = handle.of(where, "self", self)
  local ndim, sizes = handle.sizes(where, "shape", shape)
  local count, steps = handle.sizes(where, "strides", strides)
  if count ~= ndim then
    errors.raise("%s: strides must have the %d entries of shape, got %d", where, ndim, count)
  end
  local start = offset ~= nil and validate.integer(where, "offset", offset, 0)
    or C.rl_tensor_offset(view)
  return handle.make(where, C.rl_tensor_as_strided, view, ndim, sizes, steps, start)
end
