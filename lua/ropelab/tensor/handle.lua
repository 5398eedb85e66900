-- The link between a Lua tensor and its C view.
local device = require "ropelab.base.device"
local dtype = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local memory = require "ropelab.base.memory"
local native = require "ropelab.base.native"
local validate = require "ropelab.base.validate"

local C = native.C

---A strided view of storage on one device.
---@class ropelab.Tensor
---@field shape integer[] a fresh list at each reading
---@field strides integer[] in elements
---@field dtype ropelab.Dtype
---@field device string "cpu" or "cuda:N"
---@operator add(ropelab.Tensor|number): ropelab.Tensor
---@operator sub(ropelab.Tensor|number): ropelab.Tensor
---@operator mul(ropelab.Tensor|number): ropelab.Tensor
---@operator div(ropelab.Tensor|number): ropelab.Tensor
---@operator pow(ropelab.Tensor|number): ropelab.Tensor
---@operator unm: ropelab.Tensor
local Tensor = {}

---@type table<string, any>
local metatable = { __name = "tensor", __methods = Tensor }

local handle = { methods = Tensor, metatable = metatable }

local new_view = ffi.typeof "rl_tensor"
local new_sizes = ffi.typeof "int64_t[RL_MAX_DIMS]"

---Whether a value is a tensor.
---@param value any
---@return boolean
function handle.is_tensor(value)
  return getmetatable(value) == handle.metatable
end

---The C view of an argument that must be a live tensor.
---@param where string
---@param name string
---@param tensor any
---@return any
function handle.of(where, name, tensor)
  if getmetatable(tensor) ~= handle.metatable then
    local hint = name == "self" and " (call methods with a colon)" or ""
    validate.fail(where, name, "a tensor" .. hint, tensor)
  end
  return tensor._view
    or errors.raise("%s: %s has been freed", where, name == "self" and "the tensor" or name)
end

---The same, where a number would have served too.
---@param where string
---@param name string
---@param tensor any
---@return any
function handle.operand(where, name, tensor)
  if getmetatable(tensor) ~= handle.metatable then
    validate.fail(where, name, "a tensor or a number", tensor)
  end
  return handle.of(where, name, tensor)
end

---A layer above can stand in for tensors, with values whose metatable has `__apply`. An operation
---that meets one as an operand returns `__apply(name, ...)`, with its own name and arguments.
---@param operand any
---@return (fun(name: string, ...): any)? # its `__apply`
function handle.stand_in(operand)
  local class = getmetatable(operand)
  return class ~= handle.metatable and type(class) == "table" and rawget(class, "__apply") or nil
end

---Makes a tensor with a C function whose first argument is the view to fill in.
---@param where string
---@param make function
---@param ... any its other arguments
---@return ropelab.Tensor
function handle.make(where, make, ...)
  local view = ffi.gc(new_view(), C.rl_tensor_release)
  memory.call(where, make, view, ...)
  return setmetatable({ _view = view }, handle.metatable)
end

---Reads a list of sizes or strides.
---@param where string
---@param name string
---@param list any
---@param least? integer
---@return integer count
---@return any sizes a C array
function handle.sizes(where, name, list, least)
  if type(list) == "table" and not getmetatable(list) and not validate.is_list(list) then
    errors.raise(
      "%s: %s must be a list of integers; options go in a table of their own",
      where,
      name
    )
  elseif not validate.is_list(list) or #list > C.RL_MAX_DIMS then
    validate.fail(where, name, ("a list of at most %d integers"):format(C.RL_MAX_DIMS), list)
  end
  local sizes = new_sizes()
  for i, size in ipairs(list) do
    sizes[i - 1] = validate.integer(where, name .. "[" .. i .. "]", size, least or 0)
  end
  return #list, sizes
end

---A dense tensor whose contents are not set.
---@param where string
---@param ndim integer
---@param sizes any a C array
---@param dtype_id integer
---@param device_id integer
---@return ropelab.Tensor
function handle.allocate(where, ndim, sizes, dtype_id, device_id)
  memory.admit(ndim, sizes, dtype_id)
  memory.make_room(device_id)
  return handle.make(where, C.rl_tensor_empty, ndim, sizes, dtype_id, device_id)
end

---@param array any
---@param count integer
---@return integer[]
local function to_list(array, count)
  local list = {}
  for i = 1, count do
    list[i] = tonumber(array[i - 1])
  end
  return list
end

---@type table<string, fun(view: any): any>
local FIELDS = {
  shape = function(view)
    return to_list(view.shape, view.ndim)
  end,
  strides = function(view)
    return to_list(view.strides, view.ndim)
  end,
  dtype = function(view)
    return dtype.name(view.dtype)
  end,
  device = function(view)
    return device.name(view.device)
  end,
}

---@param tensor ropelab.Tensor
---@param key any
---@return any
function handle.metatable.__index(tensor, key)
  local field = FIELDS[key]
  if field then
    return field(handle.of("tensor." .. key, "self", tensor))
  elseif type(key) == "number" then
    errors.raise "tensor: cannot be indexed with []; use get, select or narrow"
  end
  return Tensor[key]
end

---@param key any
function handle.metatable.__newindex(_, key)
  errors.raise("tensor: cannot assign to %s; use set, copy or to", validate.show(key))
end

---Lets go of the storage now, without waiting for the collector. Other views of it stay intact.
function Tensor:free()
  if not handle.is_tensor(self) then
    handle.of("tensor:free", "self", self)
  end
  local view = rawget(self, "_view")
  if view then
    rawset(self, "_view", false)
    C.rl_tensor_release(ffi.gc(view, nil))
  end
end

---The number of elements.
---@return integer
function Tensor:numel()
  return tonumber(C.rl_tensor_numel(handle.of("tensor:numel", "self", self))) --[[@as integer]]
end

---The bytes that the elements would take side by side.
---@return integer
function Tensor:nbytes()
  return Tensor.numel(self) * dtype.size(self.dtype)
end

---Whether the elements lie side by side in row-major order.
---@return boolean
function Tensor:is_contiguous()
  return C.rl_tensor_is_contiguous(handle.of("tensor:is_contiguous", "self", self))
end

local new_address = ffi.typeof "void *[1]"

---The address of the first element, for code that ropelab did not compile. Take it inside a timed
---function: it is then that of the copy in use, and a graph keeps the memory alive. Otherwise it
---lasts only as long as the tensor.
---@return ffi.cdata* # a `void *`
function Tensor:address()
  local where, address = "tensor:address", new_address()
  native.check(C.rl_tensor_address(handle.of(where, "self", self), address), where)
  return address[0]
end

---A shape or an index as messages show it.
---@param list integer[]
---@return string
function handle.show_list(list)
  local parts = {}
  for i, size in ipairs(list) do
    parts[i] = ("%d"):format(size)
  end
  return "[" .. table.concat(parts, ", ") .. "]"
end

---@param view any
---@return string
function handle.show_shape(view)
  return handle.show_list(to_list(view.shape, view.ndim))
end

---Checks a place among `count`, where a negative one counts from the end.
---@param where string
---@param name string
---@param count integer
---@param place any
---@return integer # counted from 0, as C does
function handle.place(where, name, count, place)
  if type(place) ~= "number" or place % 1 ~= 0 or place == 0 or math.abs(place) > count then
    local range = ("an integer from 1 to %d, or from -%d to -1"):format(count, count)
    validate.fail(where, name, range, place)
  end
  return place > 0 and place - 1 or count + place
end

---Checks the number of a dimension.
---@param where string
---@param name string
---@param view any
---@param dim any
---@return integer # counted from 0, as C does
function handle.dim(where, name, view, dim)
  if view.ndim == 0 then
    errors.raise("%s: the tensor has no dimensions", where)
  end
  return handle.place(where, name, view.ndim, dim)
end

return handle
