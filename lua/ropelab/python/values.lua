-- Values on their way to Python, as JSON, and from it, as a Lua expression. Data is copied, tensors
-- share their memory, and anything else crosses as a reference. src/python/ropelab/_values.py is
-- the other side.
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local native = require "ropelab.base.native"
local validate = require "ropelab.base.validate"

ffi.cdef "rl_status rl_host_export(void **out, const rl_tensor *tensor);"

local C = native.C

local values = {}

local WHERE, MOST_DEPTH = "rl.python", 100
-- The collector sees only the handles of Python's tensors, so their bytes are counted here.
local MOST_UNCOLLECTED_BYTES = 256 * 2 ^ 20

---@type table<integer, any> what Python refers to, by number
local lent = {}
local last_number, uncollected_bytes = 0, 0
---@type table<any, integer> the number of each stand-in for a Python object
local numbers = setmetatable({}, { __mode = "k" })
---@type integer[] those that were collected since Python was last told
local dropped = {}

---@class ropelab.PythonMessage
---@field tensors (ropelab.Tensor|any)[] each distinct one, in order
---@field gpu? integer that of the first tensor that is on one
---@field seen table<any, integer|true> the tensors' places, and the tables being written

---@param character string
---@return string
local function escape(character)
  return ("\\u%04x"):format(character:byte())
end

---@param value number
---@return string
local function number_text(value)
  if value ~= value or math.abs(value) == math.huge then
    return value ~= value and "NaN" or value > 0 and "Infinity" or "-Infinity"
  end
  return ("%.17g"):format(value)
end

---@param pointer any
---@return string
local function address_text(pointer)
  return (tostring(ffi.cast("uintptr_t", pointer)):sub(1, -4))
end

local exported = ffi.new "void *[1]"

---@param tensor ropelab.Tensor
---@param message ropelab.PythonMessage
---@return string
local function tensor_text(tensor, message)
  if message.seen[tensor] then
    return ('{"again":%d}'):format(message.seen[tensor])
  end
  local view, place = handle.of(WHERE, "a tensor", tensor), #message.tensors + 1
  native.check(C.rl_host_export(exported, view), WHERE)
  message.tensors[place], message.seen[tensor] = tensor, place
  message.gpu = message.gpu or view.device ~= C.RL_CPU and view.device or nil
  return ('{"tensor":[%s,%d]}'):format(address_text(exported[0]), view.dtype)
end

---@param value any
---@param message ropelab.PythonMessage
---@param depth integer
---@return string
local function text_of(value, message, depth)
  local kind = type(value)
  if kind == "nil" or kind == "boolean" then
    return value == nil and "null" or tostring(value)
  elseif kind == "number" then
    return number_text(value)
  elseif kind == "string" then
    return '"' .. value:gsub('[%c"\\]', escape) .. '"'
  elseif handle.is_tensor(value) then
    return tensor_text(value, message)
  elseif numbers[value] then
    return ('{"python":%d}'):format(numbers[value])
  elseif ffi.istype("int64_t", value) or ffi.istype("uint64_t", value) then
    return tostring(value):match "^-?%d+"
  elseif ffi.istype("void *", value) then
    return address_text(value)
  elseif kind ~= "table" or getmetatable(value) then
    last_number = last_number + 1
    lent[last_number] = value
    return ('{"%s":%d}'):format(kind == "function" and "function" or "object", last_number)
  elseif message.seen[value] or depth > MOST_DEPTH then
    errors.raise("%s: a table holds itself, or is nested over %d deep", WHERE, MOST_DEPTH)
  end
  local parts, is_list = {}, validate.is_list(value)
  message.seen[value] = true
  for key, inner in (is_list and ipairs or pairs)(value) do
    parts[#parts + 1] = not is_list and text_of(key, message, depth + 1) or nil
    parts[#parts + 1] = text_of(inner, message, depth + 1)
  end
  message.seen[value] = nil
  return (is_list and "[%s]" or '{"map":[%s]}'):format(table.concat(parts, ","))
end

---@param ... any
---@return string # a JSON list
---@return ropelab.PythonMessage
function values.encode(...)
  local message, parts = { tensors = {}, seen = {} }, {}
  for i = 1, select("#", ...) do
    parts[i] = text_of((select(i, ...)), message, 0)
  end
  return "[" .. table.concat(parts, ",") .. "]", message
end

---@return string # a JSON list of the Python objects that Lua has let go of since the last call
function values.take_dropped()
  local taken = dropped
  dropped = {}
  return "[" .. table.concat(taken, ",") .. "]"
end

---@param number integer
---@return userdata # which says when it is collected
local function new_sentinel(number)
  local sentinel = newproxy(true)
  getmetatable(sentinel).__gc = function()
    dropped[#dropped + 1] = number
  end
  getmetatable(sentinel).__tostring = function()
    return "a Python object"
  end
  numbers[sentinel] = number
  return sentinel
end

---@type fun(callee: any, ...): ... set by whoever knows how to call Python
values.call = nil

---@type ropelab.Tensor[] those of the message being read
local tensors = {}

-- All that an expression from Python can name.
local SCOPE = { lent = lent, object = new_sentinel }

---@param number integer
---@return function
function SCOPE.callable(number)
  local sentinel = new_sentinel(number)
  local function call(...)
    return values.call(sentinel, ...)
  end
  numbers[call] = number
  return call
end

---@param place integer
---@return ropelab.Tensor
function SCOPE.again(place)
  return tensors[place]
end

---@param address integer of an rl_tensor that lasts as long as the message
---@param new_bytes integer
---@return ropelab.Tensor
function SCOPE.tensor(address, new_bytes)
  local view = ffi.gc(ffi.new "rl_tensor", C.rl_tensor_release)
  C.rl_tensor_alias(view, ffi.cast("rl_tensor *", address))
  tensors[#tensors + 1] = setmetatable({ _view = view }, handle.metatable)
  uncollected_bytes = uncollected_bytes + new_bytes
  return tensors[#tensors]
end

---@param address integer of an rl_tensor that Python keeps, and may change later
---@return ropelab.Tensor
function SCOPE.slot(address)
  return setmetatable({ _view = ffi.cast("rl_tensor *", address) }, handle.metatable)
end

---@class ropelab.PythonPacket
---@field values table with its length as `n`
---@field error? string
---@field dropped integer[]

---@param text string
---@param known ropelab.Tensor[] what it may refer to by place; gains its other tensors
---@return ropelab.PythonPacket
function values.decode(text, known)
  if uncollected_bytes > MOST_UNCOLLECTED_BYTES then
    values.collect()
  end
  tensors = known
  local packet = setfenv(assert(loadstring("return " .. text, "=(python)")), SCOPE)()
  tensors = {}
  for _, number in ipairs(packet.dropped) do
    lent[number] = nil
  end
  return packet
end

---Lets go of Python's tensors that Lua no longer uses.
function values.collect()
  uncollected_bytes = 0
  collectgarbage()
end

return values
