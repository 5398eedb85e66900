-- The C library, through the FFI.
local errors = require "ropelab.base.errors"
local ffi = require "ffi"

-- The build cuts these declarations out of ropelab.h.
ffi.cdef(require "ropelab.declarations")

---@class ropelab.native
---@field C table the functions and constants of ropelab.h
---@field faulted boolean a kernel has faulted, so this process can use CUDA no more
---@field last_status integer of the latest failure that was raised
---@field shortages integer how many failures so far were for want of memory
local native = { C = ffi.C, faulted = false, last_status = 0, shortages = 0 }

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
    native.shortages = native.shortages + (status == native.C.RL_ERROR_MEMORY and 1 or 0)
    native.faulted = native.faulted or status == native.C.RL_ERROR_FAULT
    errors.raise("%s%s", where and where .. ": " or "", native.message())
  end
end

local words_at = ffi.typeof "const uint32_t *"

---Reads a double that may have any bits. LuaJIT keeps its other types in the bits of NaNs, so it
---would take some of those for nil, or for a pointer.
---@param doubles any a `double *`
---@param index integer from 0
---@return number
function native.read_double(doubles, index)
  local high_word = ffi.cast(words_at, doubles)[2 * index + 1]
  return high_word > 0xfff00000 and 0 / 0 or doubles[index]
end

return native
