-- The storage behind a list of values, some of which are tensors or plain tables that hold them.
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"

local C = require("ropelab.base.native").C

local storage = {}

local WHERE = "args"

local new_view = ffi.typeof "rl_tensor"

---Rebuilds nested plain tables, passing each distinct tensor through `visit`.
---@param value any
---@param visit fun(tensor: ropelab.Tensor): ropelab.Tensor
---@param seen table
---@return any
local function map_tensors(value, visit, seen)
  if type(value) ~= "table" then
    return value
  elseif not seen[value] and handle.is_tensor(value) then
    seen[value] = visit(value)
  elseif not seen[value] and not getmetatable(value) then
    seen[value] = {}
    for i, inner in ipairs(value) do -- list entries first, for a repeatable order
      seen[value][i] = map_tensors(inner, visit, seen)
    end
    for key, inner in pairs(value) do
      seen[value][key] = map_tensors(inner, visit, seen)
    end
  end
  return seen[value] or value
end

---The same values, with each distinct tensor replaced by what `visit` gives for it.
---@param values table
---@param visit fun(tensor: ropelab.Tensor): ropelab.Tensor
---@return table
function storage.map(values, visit)
  return map_tensors(values, visit, {})
end

---A value that is equal for tensors that share storage.
---@param tensor ropelab.Tensor
---@return string
function storage.identity(tensor)
  return tostring(handle.of(WHERE, "a tensor", tensor).storage)
end

---@param tensor ropelab.Tensor
---@return integer # elements between the start of the storage and the tensor's first
function storage.offset(tensor)
  return tonumber(C.rl_tensor_offset(handle.of(WHERE, "a tensor", tensor))) --[[@as integer]]
end

---@param tensor ropelab.Tensor
---@return ropelab.Tensor # all of its storage, as one dimension
function storage.span(tensor)
  return handle.make(WHERE, C.rl_tensor_span, handle.of(WHERE, "a tensor", tensor))
end

---@param tensor ropelab.Tensor
---@return ropelab.Tensor # all of its storage, as u8
function storage.bytes(tensor)
  ---@type any
  local view = new_view(handle.of(WHERE, "a tensor", tensor))
  view.dtype = C.RL_U8
  local bytes = handle.make(WHERE, C.rl_tensor_span, view)
  handle.of(WHERE, "a tensor", tensor) -- the view only borrows its storage
  return bytes
end

---The same view, of other memory.
---@param tensor ropelab.Tensor
---@param memory ropelab.Tensor dense and aligned; it stands for all of the tensor's storage
---@return ropelab.Tensor
function storage.rebase(tensor, memory)
  local moved, own = memory:to {}, handle.of(WHERE, "a tensor", tensor)
  local view = handle.of(WHERE, "a tensor", moved)
  view.data = ffi.cast("char *", view.data) + storage.offset(tensor) * C.rl_dtype_size(own.dtype)
  view.dtype, view.ndim, view.shape, view.strides = own.dtype, own.ndim, own.shape, own.strides
  return moved
end

---@param values table
---@return ropelab.Tensor[] # each distinct tensor
function storage.tensors(values)
  local tensors = {}
  map_tensors(values, function(tensor)
    tensors[#tensors + 1] = tensor
    return tensor
  end, {})
  return tensors
end

---Copies the storage behind each tensor and rebuilds the views, so strides and aliasing survive.
---@param values table
---@return table
function storage.replicate(values)
  local copies = {}
  local replica = map_tensors(values, function(tensor)
    local identity = storage.identity(tensor)
    if not copies[identity] then
      local span = storage.bytes(tensor)
      copies[identity] = span:clone()
      span:free()
    end
    return storage.rebase(tensor, copies[identity])
  end, {})
  storage.free(copies)
  return replica
end

---@param values table
---@return integer covered the bytes that the views cover
---@return integer held the bytes of their distinct storages
function storage.footprint(values)
  local covered, held = {}, {}
  for _, tensor in ipairs(storage.tensors(values)) do
    local identity, span = storage.identity(tensor), storage.span(tensor)
    held[identity] = span:nbytes()
    covered[identity] = math.min(held[identity], (covered[identity] or 0) + tensor:nbytes())
    span:free()
  end
  local covered_bytes, held_bytes = 0, 0
  for identity, bytes in pairs(held) do
    covered_bytes, held_bytes = covered_bytes + covered[identity], held_bytes + bytes
  end
  return covered_bytes, held_bytes
end

---@param values table
function storage.free(values)
  for _, tensor in ipairs(storage.tensors(values)) do
    tensor:free()
  end
end

return storage
