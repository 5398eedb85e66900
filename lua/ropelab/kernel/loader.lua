-- Loads shared libraries. None is ever unloaded, since a graph or a queued launch may refer to it.
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local host = require "ropelab.host"
local symbols = require "ropelab.kernel.symbols"
local tools = require "ropelab.kernel.tools"

ffi.cdef [[
void *rl_library_open(const char *path, int flags) __asm__("dlopen");
void *rl_library_symbol(void *handle, const char *name) __asm__("dlsym");
const char *rl_library_error(void) __asm__("dlerror");
]]

local loader = {}

local RTLD_NOW = 2
-- Looked up now, since the lookup itself would clear the error.
local last_error = ffi.C.rl_library_error

---@type table<string, ffi.cdata*> by a hash of the code
local handles = {}
---@type table<string, ffi.cdata*[]> each that a path has given
local versions = {}

---@param where string
---@param what string for messages
---@param path string
---@return ffi.cdata*
local function open(where, what, path)
  local handle = ffi.C.rl_library_open(path, RTLD_NOW)
  if handle == nil then
    local reason = ffi.string(last_error())
    local missing = reason:match "undefined symbol: ([%w_]+)"
    if missing then
      local template = "%s: %s uses %s, which nothing defines; add its library to libraries"
      errors.raise(template, where, what, symbols.describe(missing).name)
    end
    errors.raise("%s: %s cannot be loaded: %s", where, what, reason)
  end
  return handle --[[@as ffi.cdata*]]
end

---Loads code that ropelab built. The same code gives the same handle, and so the same variables.
---@param where string
---@param what string
---@param code string
---@return ffi.cdata*
function loader.from_code(where, what, code)
  local hash = host.fingerprint(code)
  handles[hash] = handles[hash]
    or tools.with_folder(where, function(folder)
      return open(where, what, tools.write(folder .. "/library.so", code))
    end)
  return handles[hash]
end

---Loads a file where it lies, so that it finds the libraries beside it.
---@param where string
---@param path string absolute
---@param hash string of what it holds now
---@return ffi.cdata*
function loader.from_file(where, path, hash)
  local key, earlier = path .. hash, versions[path] or {}
  if not handles[key] then
    -- The system would answer a path that it knows with the old code, so each is spelled anew.
    local handle = open(where, path, ("/."):rep(#earlier) .. path)
    for _, old in ipairs(earlier) do
      if handle == old then
        local template =
          "%s: %s was overwritten while loaded; restart, and next time delete it first"
        errors.raise(template, where, path)
      end
    end
    earlier[#earlier + 1] = handle
    handles[key], versions[path] = handle, earlier
  end
  return handles[key]
end

---@param handle? ffi.cdata* nil for the process itself
---@param symbol string
---@return ffi.cdata*? # its address
function loader.find(handle, symbol)
  local address = ffi.C.rl_library_symbol(handle, symbol)
  return address ~= nil and address or nil
end

return loader
