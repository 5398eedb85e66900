-- The C library, through the FFI.
local errors = require "ropelab.base.errors"
local ffi = require "ffi"

-- The build cuts these declarations out of ropelab.h.
ffi.cdef(require "ropelab.declarations")

---@class ropelab.native
---@field C table the functions and constants of ropelab.h
---@field faulted boolean a kernel has faulted, so this process can use CUDA no more
---@field last_status integer of the latest failure that was raised
local native = { C = ffi.C, faulted = false, last_status = 0 }

---@return string # the message of the latest C failure
function native.message()
  return ffi.string(native.C.rl_last_error())
end

---Raises a C failure at the user's line.
---@param status integer
---@param where? string the public function, put in front of the message
function native.check(status, where)
  if status ~= 0 then
    native.last_status = status
    native.faulted = native.faulted or status == native.C.RL_ERROR_FAULT
    errors.raise("%s%s", where and where .. ": " or "", native.message())
  end
end

return native
