-- Moves a tensor's elements between a file and a device. Every supported host is little-endian.
local dtype = require "ropelab.base.dtype"
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local memory = require "ropelab.base.memory"
local merge = require("ropelab.base.tables").merge

local C = require("ropelab.base.native").C

---Where and how a file holds one tensor.
---@class ropelab.StoredTensor
---@field dtype ropelab.Dtype
---@field shape integer[]
---@field offset integer of its first byte in the file
---@field big_endian? boolean
---@field column_major? boolean
---@field complex? boolean each element is two of `dtype`, which become a last dimension
---@field unusable? string what it has that ropelab cannot hold

local elements = {}

---@param stored { dtype: ropelab.Dtype, shape: integer[], complex: boolean? }
---@return number # inexact past 2^53, which no file reaches
function elements.bytes(stored)
  local bytes = dtype.size(stored.dtype) * (stored.complex and 2 or 1)
  for _, size in ipairs(stored.shape) do
    bytes = bytes * size
  end
  return bytes
end

---@param data any a C pointer
---@param bytes integer
---@param width integer of one element
local function reverse_each_element(data, bytes, width)
  local octets = ffi.cast("uint8_t *", data)
  for low = 0, width / 2 - 1 do
    local distance = width - 1 - 2 * low
    for i = low, bytes - 1, width do
      octets[i], octets[i + distance] = octets[i + distance], octets[i]
    end
  end
end

---@param where string
---@param tensor ropelab.Tensor
---@param device_id integer
---@return ropelab.Tensor # a dense tensor on the device, with a handle of its own
local function dense_on(where, tensor, device_id)
  local view = handle.of(where, "the tensor", tensor)
  if view.device == device_id and tensor:is_contiguous() then
    return tensor:contiguous()
  end
  local dense = handle.allocate(where, view.ndim, view.shape, view.dtype, device_id)
  memory.call(where, C.rl_tensor_copy, handle.of(where, "the tensor", dense), view)
  return dense
end

---@param tensor ropelab.Tensor dense, and freed here
---@param stored ropelab.StoredTensor
---@return ropelab.Tensor # its storage, with the first index running fastest
local function as_column_major(tensor, stored)
  local shape, strides, stride = tensor.shape, {}, stored.complex and 2 or 1
  for dim, size in ipairs(shape) do
    strides[dim], stride = stored.shape[dim] and stride or 1, stride * size
  end
  local view = tensor:as_strided(shape, strides)
  tensor:free()
  return view
end

---@param source ropelab.Source
---@param stored ropelab.StoredTensor
---@param request ropelab.LoadRequest
---@return ropelab.Tensor # dense
function elements.read(source, stored, request)
  local where, bytes = source.where, elements.bytes(stored)
  source:require("the data", stored.offset + bytes)
  local shape = merge(stored.shape, { [#stored.shape + 1] = stored.complex and 2 or nil })
  local ndim, sizes = handle.sizes(where, "shape", shape)
  local raw = handle.allocate(where, ndim, sizes, dtype.id(stored.dtype), C.RL_CPU)
  local data = handle.of(where, "the tensor", raw).data
  source:read_into(data, stored.offset, bytes)
  if stored.big_endian then
    reverse_each_element(data, bytes, dtype.size(stored.dtype))
  end
  if stored.column_major and bytes > 0 then
    raw = as_column_major(raw, stored)
  end
  local tensor = dense_on(where, raw, request.device)
  raw:free()
  request.found_complex = request.found_complex or stored.complex
  return tensor
end

---Writes the elements in row-major order.
---@param where string
---@param write ropelab.Write
---@param tensor ropelab.Tensor
function elements.write(where, write, tensor)
  local dense = dense_on(where, tensor, C.RL_CPU)
  write(handle.of(where, "the tensor", dense).data, dense:nbytes())
  dense:free()
end

return elements
