-- Compiles the few lines of C++ that call a function of a given signature. The FFI could make the
-- call, but then nothing could catch an exception, or abandon the function where it calls exit.
local cache = require "ropelab.kernel.cache"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local loader = require "ropelab.kernel.loader"
local sources = require "ropelab.kernel.sources"
local tools = require "ropelab.kernel.tools"

local thunk = {}

local TEXT = [[
#include <exception>
#include <stdint.h>
#include <stdio.h>
typedef int8_t i8; typedef int16_t i16; typedef int32_t i32; typedef int64_t i64;
typedef uint8_t u8; typedef uint16_t u16; typedef uint32_t u32; typedef uint64_t u64;
typedef float f32; typedef double f64;
// An argument's own bytes may be less aligned than its type.
template <class T> static T read(const void *bytes) {
    T value;
    __builtin_memcpy(&value, bytes, sizeof value);
    return value;
}
%s
extern "C" const char *thunk(void *function, void **a, void *result) try {
    %s((%s (*)(%s))function)(%s);
    return nullptr;
} catch (const std::exception &error) {
    static thread_local char text[512];
    snprintf(text, sizeof text, "%%s", error.what());
    return text;
} catch (...) {
    return "not a std::exception";
}
]]

---@param parameter ropelab.HostParameter
---@return string
local function type_of(parameter)
  if parameter.pointer then
    return "void *"
  end
  -- 16- and 8-bit floats are structs of one integer.
  local is_narrow = parameter.type:find "^b?f" and parameter.size < 4
  return parameter.layout or is_narrow and "u" .. 8 * parameter.size or parameter.type
end

---@param described ropelab.HostFunction
---@return string
local function text_of(described)
  local lines, types, values = {}, {}, {}
  for i, parameter in ipairs(described.parameters) do
    lines[i] = ('typedef %s T%d; static_assert(sizeof(T%d) == %d, "");'):format(
      type_of(parameter),
      i,
      i,
      parameter.pointer and 8 or parameter.size
    )
    types[i] = (parameter.by_address and "const T%d &" or "T%d"):format(i)
    values[i] = ("read<T%d>(a[%d])"):format(i, i - 1)
  end
  local result = described.result and type_of(described.result)
  return TEXT:format(
    table.concat(lines, "\n"),
    result and ("*(%s *)result = "):format(result) or "",
    result or "void",
    table.concat(types, ", "),
    table.concat(values, ", ")
  )
end

---@param where string
---@param described ropelab.HostFunction
---@return ffi.cdata* # a function for `rl_host_launcher_call`
function thunk.of(where, described)
  local text = text_of(described)
  local key = cache.key { "thunk", ffi.arch, text }
  local built = cache.get(key)
  if not built then
    built = tools.with_folder(where, function(folder)
      local input, output = tools.write(folder .. "/thunk.cpp", text), folder .. "/thunk.so"
      local ok, log = tools.run { "c++", "-O1", "-shared", "-fPIC", input, "-o", output }
      if log:find "static assertion" then
        errors.raise("%s: a struct that it takes by value is packed or aligned unusually", where)
      elseif not ok then
        errors.raise("%s: calling a host function needs a C++ compiler, as c++: %s", where, log)
      end
      return { code = sources.read(where, output) }
    end)
    cache.put(key, built)
  end
  return assert(loader.find(loader.from_code(where, "its caller", built.code), "thunk"))
end

return thunk
