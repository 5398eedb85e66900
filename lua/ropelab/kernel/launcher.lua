-- A host function as a Lua function.
local arguments = require "ropelab.kernel.arguments"
local device = require "ropelab.base.device"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local native = require "ropelab.base.native"
local thunk = require "ropelab.kernel.thunk"
local validate = require "ropelab.base.validate"

-- Defined in src/host/launcher.c.
ffi.cdef [[
rl_status rl_host_launcher_call(void *thunk, void *function, const rl_kernel_call *call,
                                rl_device gpu, void *result);
]]

local C = native.C

local launcher = {}

---@param where string
---@param result ropelab.HostParameter
---@param bytes ffi.cdata*
---@return fun(): any
local function reader_of(where, result, bytes)
  local ctype = result.pointer and "void *"
    or ({ f32 = "float", f64 = "double", bool = "bool" })[result.type]
    or ("%sint%d_t"):format(result.type:find "^u" and "u" or "", 8 * result.size)
  local slot, words = ffi.cast(ctype .. " *", bytes), ffi.cast("uint32_t *", bytes)
  return function()
    if ctype == "double" then
      return native.read_double(slot, 0)
    elseif ctype == "float" and words[0] > 0xff800000 then -- a NaN that LuaJIT could misread too
      return 0 / 0
    end
    local value = slot[0]
    if result.is_status and value ~= 0 then
      errors.raise("%s: it returned CUDA error %d", where, value)
    elseif type(value) == "cdata" and not result.pointer then -- 64 bits
      return math.abs(tonumber(value) or 0) < validate.MAX_INTEGER and tonumber(value) or value
    end
    return value
  end
end

---@class ropelab.LauncherSpec
---@field name string
---@field address ffi.cdata*
---@field described ropelab.HostFunction
---@field gpu? integer
---@field strided boolean

---@param spec ropelab.LauncherSpec
---@return function
function launcher.new(spec)
  local where, parameters, gpu = spec.name, spec.described.parameters or {}, spec.gpu or C.RL_CPU
  local caller = thunk.of(("library:get: %s"):format(where), spec.described)
  local bound = arguments.bind(where, spec.name, parameters, {
    host = true,
    gpu = spec.gpu,
    stream = spec.gpu and device.stream(device.name(spec.gpu)),
  })
  local bytes = ffi.new "int64_t[1]"
  local read = spec.described.result and reader_of(where, spec.described.result, bytes)
  bound.struct.strided = spec.strided
  return function(...)
    bound.store(...)
    native.check(C.rl_host_launcher_call(caller, spec.address, bound.struct, gpu, bytes), where)
    if read then
      return read()
    end
  end
end

return launcher
