-- Methods that move a tensor's values: to other tensors, and to and from Lua.
local device = require "ropelab.base.device"
local dtype = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local memory = require "ropelab.base.memory"
local native = require "ropelab.base.native"
local validate = require "ropelab.base.validate"

local C = native.C

---@class ropelab.Tensor
local Tensor = handle.methods

local TO_OPTIONS = validate.set { "dtype", "device" }

local new_fill = ffi.typeof "rl_fill"

---@param where string
---@param tensor ropelab.Tensor
---@param dtype_id? integer
---@param device_id? integer
---@return ropelab.Tensor # a dense copy
local function convert(where, tensor, dtype_id, device_id)
  local view = handle.of(where, "self", tensor)
  dtype_id, device_id = dtype_id or view.dtype, device_id or view.device
  local copy = handle.allocate(where, view.ndim, view.shape, dtype_id, device_id)
  memory.call(where, C.rl_tensor_copy, handle.of(where, "self", copy), view)
  return copy
end

---@param view any
---@param source any
---@return integer status
local function alias(view, source)
  C.rl_tensor_alias(view, source)
  return C.RL_OK
end

---The tensor in another dtype or on another device. It shares the storage when nothing changes.
---@param options { dtype: string?, device: string? }
---@return ropelab.Tensor
function Tensor:to(options)
  local where = "tensor:to"
  local view = handle.of(where, "self", self)
  options = validate.options(where, validate.type(where, "options", options, "table"), TO_OPTIONS)
  local dtype_id = options.dtype == nil and view.dtype or dtype.id(options.dtype, where)
  local device_id = options.device == nil and view.device or device.id(options.device, where)
  if dtype_id == view.dtype and device_id == view.device then
    return handle.make(where, alias, view)
  end
  return convert(where, self, dtype_id, device_id)
end

---A dense copy with storage of its own.
---@return ropelab.Tensor
function Tensor:clone(...)
  validate.no_more("tensor:clone", "to change the dtype or the device, use to", ...)
  return convert("tensor:clone", self)
end

---A dense tensor, which shares the storage if this one is dense already.
---@return ropelab.Tensor
function Tensor:contiguous()
  local where = "tensor:contiguous"
  local view = handle.of(where, "self", self)
  return C.rl_tensor_is_contiguous(view) and handle.make(where, alias, view) or convert(where, self)
end

---Overwrites the elements with those of `source`, converted and broadcast as needed.
---@param source ropelab.Tensor
---@return ropelab.Tensor self
function Tensor:copy(source)
  local where, apply = "tensor:copy", handle.stand_in(source)
  if apply then
    return apply("copy", self, source)
  end
  local view = handle.of(where, "self", self)
  memory.call(where, C.rl_tensor_copy, view, handle.of(where, "source", source))
  return self
end

---@param where string
---@param view any
---@param value any
local function fill(where, view, value)
  value = dtype.require_value(where, "value", value, view.dtype)
  memory.call(where, C.rl_tensor_fill, view, new_fill(C.RL_FILL_CONSTANT, value))
end

---Sets every element.
---@param value number|boolean
---@return ropelab.Tensor self
function Tensor:fill(value)
  fill("tensor:fill", handle.of("tensor:fill", "self", self), value)
  return self
end

local new_view, new_number = ffi.typeof "rl_tensor", ffi.typeof "double[1]"

---A C view of one element. It borrows the storage.
---@param where string
---@param tensor ropelab.Tensor
---@param count integer how many of the arguments are indices
---@param ... any
---@return any
local function element(where, tensor, count, ...)
  local view = handle.of(where, "self", tensor)
  if count ~= view.ndim then
    local shape = handle.show_list(tensor.shape)
    errors.raise("%s: shape %s takes %d indices, got %d", where, shape, view.ndim, count)
  end
  local offset = 0
  for dim = 1, count do
    local size = tonumber(view.shape[dim - 1])
    local index = validate.integer(where, "index " .. dim, select(dim, ...), 1, size)
    offset = offset + (index - 1) * view.strides[dim - 1]
  end
  ---@type any
  local single = new_view(view)
  single.data = ffi.cast("char *", view.data) + offset * C.rl_dtype_size(view.dtype)
  single.ndim = 0
  return single
end

---Reads one element. A bool reads as 1 or 0.
---@param ... integer an index for each dimension
---@return number
function Tensor:get(...)
  local where = "tensor:get"
  local single = element(where, self, select("#", ...), ...)
  local number, host = new_number(), new_view()
  C.rl_tensor_wrap(host, number, 0, nil, nil, C.RL_F64, C.RL_CPU)
  memory.call(where, C.rl_tensor_copy, host, single)
  handle.of(where, "self", self) -- compiled code would let the collector take it before the copy
  return native.read_double(number, 0)
end

---Writes one element.
---@param ... number|boolean an index for each dimension, then the value
---@return ropelab.Tensor self
function Tensor:set(...)
  local where, count = "tensor:set", select("#", ...)
  local single = element(where, self, math.max(count - 1, 0), ...)
  fill(where, single, (select(math.max(count, 1), ...)))
  return self
end

-- More would take gigabytes as Lua tables.
local MAX_TABLE_ELEMENTS = 2 ^ 27

---The values as nested Lua lists; a number, where there are no dimensions.
---@return any
function Tensor:totable()
  local where = "tensor:totable"
  handle.of(where, "self", self)
  local shape, entries = self.shape, 1
  for _, size in ipairs(shape) do
    entries = entries * size
    if entries > MAX_TABLE_ELEMENTS then
      errors.raise("%s: shape %s is too large for Lua tables", where, handle.show_list(shape))
    end
  end
  local host = convert(where, self, C.RL_F64, C.RL_CPU)
  local numbers, read = ffi.cast("double *", handle.of(where, "self", host).data), -1
  ---@param dim integer
  ---@return any
  local function nest(dim)
    if dim > #shape then
      read = read + 1
      return native.read_double(numbers, read)
    end
    local list = {}
    for i = 1, shape[dim] do
      list[i] = nest(dim + 1)
    end
    return list
  end
  local values = nest(1)
  host:free()
  return values
end
