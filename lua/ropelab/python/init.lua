-- Calls in both directions between Lua and the Python process that has loaded the host.
local device = require "ropelab.base.device"
local errors = require "ropelab.base.errors"
local host = require "ropelab.host"
local inputs = require "ropelab.base.inputs"
local memory = require "ropelab.base.memory"
local native = require "ropelab.base.native"
local replay = require "ropelab.timing.replay"
local traceback = require "ropelab.base.traceback"
local validate = require "ropelab.base.validate"
local values = require "ropelab.python.values"

local python = {}

local WHERE = "rl.python"
local EDITOR = { "edit_line", "add_history", "load_history", "save_history" }

---@type table<ropelab.Capture, integer> a number for each capture in which Python has run
local captures = setmetatable({}, { __mode = "k" })
local last_capture = 0

---PyTorch must keep what it allocates during a capture for as long as the graph lasts.
---@param capture? ropelab.Capture
---@return integer # 0 outside a capture
local function number_of(capture)
  if capture and not captures[capture] then
    last_capture = last_capture + 1
    local number = last_capture
    captures[capture] = number
    table.insert(capture.on_destroy, function()
      -- Freeing memory waits for the GPU, which would hide what escaped a dropped capture.
      values.call("release_capture", number, capture.graph ~= nil)
    end)
  end
  return capture and captures[capture] or 0
end

---@param callee any a Python function, or the name of one of the package's services
---@param ... any
---@return any ...
function values.call(callee, ...)
  local text, message = values.encode(callee, ...)
  local capture = replay.capture_under_way()
  local gpu = capture and capture.device_id or message.gpu or device.id(nil)
  local request = ("[%s,%s,%d,%d]"):format(text, values.take_dropped(), gpu, number_of(capture))
  local reply = values.decode(assert(host.ask_python)(request), message.tensors)
  if reply.error == "interrupted" then
    error(reply.error, 0)
  elseif reply.error then
    if message.gpu and not capture then
      native.check(native.C.rl_device_sync(gpu), reply.error) -- PyTorch may have met a fault
    end
    errors.raise("%s", reply.error)
  end
  return unpack(reply.values, 1, reply.values.n)
end

---@return string # that of the nearest file of the user's on the stack, else the script's
local function callers_folder()
  for level = 2, math.huge do
    local source = (debug.getinfo(level, "S") or {}).source
    local path = source and not errors.is_library(source) and source:match "^@(.*)"
    local real = path and host.real_path(path)
    if real or not source then
      return real and real:match "^.*/" or inputs.locate ""
    end
  end
  return ""
end

---A Lua function that calls a Python one. Tensors arrive as PyTorch's, on the same memory and with
---the same strides. It needs `python -m ropelab`.
---@param name string "module:function" or "path.py:function"; the caller's folder comes first
---@return function
function python.import(name, ...)
  validate.no_more(WHERE, "give arguments to the function that it returns", ...)
  local module, member = validate.type(WHERE, "the name", name, "string"):match "^(.+):([^:]+)$"
  if not module then
    validate.fail(WHERE, "the name", '"module:function"', name)
  elseif not host.ask_python then
    errors.raise("%s: this executable has no Python; run the script with python -m ropelab", WHERE)
  end
  local found, file = values.call("find", module, member, callers_folder(), inputs.sought)
  if file then
    inputs.file(file)
  end
  return found
end

-- The library has no line editor of its own.
for _, name in ipairs(host.ask_python and EDITOR or {}) do
  host[name] = function(...)
    return values.call(name, ...)
  end
end

-- What Python can ask for by name. All else is a call of something that these gave it.
local SERVICES = {
  require = require,
  tostring = tostring,
  collect = values.collect,
  collect_everything = memory.collect_everything,
}

---@param object any
---@param key any
---@return any
function SERVICES.index(object, key)
  return object[key]
end

---@param request string
---@return string
local function answer(request)
  local given = values.decode(request, {}).values
  return (values.encode((SERVICES[given[1]] or given[1])(unpack(given, 2, given.n))))
end

---Runs a call that Python asked for. src/host/library.c calls this.
---@param request string
---@return string # JSON: the results or null, what Lua has dropped, any error, and its C status
function python.serve(request)
  native.last_status = 0
  local ok, result = pcall(answer, request)
  local failure = ok and "[]" or values.encode(traceback.message_of(result), native.last_status)
  return ("[%s,%s,%s]"):format(ok and result or "null", values.take_dropped(), failure)
end

return python
