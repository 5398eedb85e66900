-- The storage behind a list of values, some of which are tensors or plain tables that hold them.
local compare = require("ropelab.verdict").compare
local dtype = require "ropelab.dtype"
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"

local C = require("ropelab.native").C

local storage = {}

local WHERE = "args"
local WORD_BYTES = 8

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
      local span = storage.span(tensor)
      copies[identity] = span:clone()
      span:free()
    end
    return copies[identity]:as_strided(tensor.shape, tensor.strides, storage.offset(tensor))
  end, {})
  storage.free(copies)
  return replica
end

---@param span ropelab.Tensor
---@return ropelab.Tensor words its bytes as i64, as far as they fill whole words
---@return string rest
local function split_words(span)
  local count = math.floor(span:nbytes() / WORD_BYTES)
  local covered = count * WORD_BYTES / dtype.size(span.dtype)
  local words, rest = span:narrow(1, 1, covered), ""
  local view = handle.of(WHERE, "a tensor", words)
  view.dtype, view.shape[0] = C.RL_I64, count
  if covered < span:numel() then
    local tail = span:narrow(1, covered + 1, span:numel() - covered)
    local host = tail:to { device = "cpu" }
    rest = ffi.string(handle.of(WHERE, "a tensor", host).data, host:nbytes())
    storage.free { tail, host }
  end
  return words, rest
end

---Unlike a comparison of values, this tells -0 from 0, and one NaN from another.
---@param a ropelab.Tensor dense, of one dimension, and starting at a multiple of 8 bytes
---@param b ropelab.Tensor likewise, with the same size, dtype and device
---@return boolean
function storage.same_bits(a, b)
  local a_words, a_rest = split_words(a)
  local b_words, b_rest = split_words(b)
  local mismatches = compare(a_words, b_words, { atol = 0, rtol = 0 }).mismatches
  storage.free { a_words, b_words }
  return mismatches == 0 and a_rest == b_rest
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
