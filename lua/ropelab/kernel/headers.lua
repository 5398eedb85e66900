-- The headers that ropelab gives the compilers: a probe of types, and a C library for NVRTC.
local dtype = require "ropelab.base.dtype"
local validate = require "ropelab.base.validate"

local headers = {}

-- The types are spelled as libcu++ spells them under NVRTC, so that both can be included.
local INTEGERS = [[
#pragma once
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;
typedef int64_t intptr_t;
typedef uint64_t uintptr_t;
]]

local PROBE = [[
%s

// Spells a kernel's parameters out as numbers in a symbol's name: for each, a tag that is odd for
// a pointer, then its type's kind (a dtype's number, or else a letter), size, alignment and lanes.
// Tags all differ, because a mangled name abbreviates whatever repeats.
namespace ropelab_probe {
template <int...> struct list {};
template <class...> struct all {};
template <class T> __device__ char ropelab_signature;

template <class T, class = void> struct layout { enum { size = 0, align = 1 }; };
template <class T> struct layout<T, decltype(void(sizeof(T)))> {
    enum { size = sizeof(T), align = alignof(T) };
};
template <> struct layout<void> { enum { size = 0, align = 1 }; };

template <class T, bool = __is_enum(T)> struct kind { enum { id = 's', lanes = 1 }; };
template <class T> struct kind<T, true> : kind<__underlying_type(T)> {};
#define ROPELAB_KIND(T, ID, LANES) \
    template <> struct kind<T, false> { enum { id = ID, lanes = LANES }; };
%s
#undef ROPELAB_KIND
template <class T> struct kind<T *, false> : kind<unsigned long> {};

template <int tag, class T> struct code {
    typedef list<tag, kind<T>::id, layout<T>::size, layout<T>::align, kind<T>::lanes> type;
};
template <int tag, class T> struct code<tag, const T> : code<tag, T> {};
template <int tag, class T> struct code<tag, volatile T> : code<tag, T> {};
template <int tag, class T> struct code<tag, const volatile T> : code<tag, T> {};
template <int at, class T> struct parameter : code<2 * at, T> {};
template <int at, class T> struct parameter<at, T *> : code<2 * at + 1, T> {};
template <int at, class T> struct parameter<at, T *__restrict__> : code<2 * at + 1, T> {};
template <int at, class... T> struct walk { typedef void type; };
template <int at, class T, class... Rest> struct walk<at, T, Rest...> {
    typedef all<typename parameter<at, T>::type, typename walk<at + 1, Rest...>::type> type;
};
template <class... T> __device__ all<typename walk<0, T...>::type> ropelab_describe(void (*)(T...));
}
]]

local STDINT = [[
#include <cuda/std/cstdint>
namespace std {
using ::int8_t; using ::int16_t; using ::int32_t; using ::int64_t; using ::intptr_t;
using ::uint8_t; using ::uint16_t; using ::uint32_t; using ::uint64_t; using ::uintptr_t;
}
]]

local FLOAT_MACROS = [[
FLT_MIN 1.17549435e-38F
FLT_MAX 3.40282347e+38F
FLT_EPSILON 1.19209290e-7F
DBL_MIN 2.2250738585072014e-308
DBL_MAX 1.7976931348623157e+308
DBL_EPSILON 2.2204460492503131e-16
]]

local MATH_MACROS = [[
M_PI 3.14159265358979323846
INFINITY __int_as_float(0x7f800000)
NAN __int_as_float(0x7fffffff)
]]

---@param lines string a macro and its value on each
---@return string
local function define(lines)
  return (lines:gsub("([%w_]+)([^\n]*)\n", "#ifndef %1\n#define %1%2\n#endif\n"))
end

---@return string
local function probe_text()
  local declarations, kinds = {}, { "ROPELAB_KIND(void, 'v', 1)", "ROPELAB_KIND(char, 'i', 1)" }
  for _, integer in ipairs { "char", "short", "int", "long", "long long" } do
    kinds[#kinds + 1] = ("ROPELAB_KIND(signed %s, 'i', 1)"):format(integer)
    kinds[#kinds + 1] = ("ROPELAB_KIND(unsigned %s, 'u', 1)"):format(integer)
  end
  for _, name in ipairs(validate.sorted_keys(dtype.TRAITS)) do
    local types = dtype.TRAITS[name].cuda or {}
    for _, ctype in ipairs(validate.sorted_keys(types)) do
      -- These are not built in, and the source may never include their header.
      declarations[#declarations + 1] = ctype:find "^__" and ("struct %s;"):format(ctype) or nil
      kinds[#kinds + 1] = ("ROPELAB_KIND(%s, %d, %d)"):format(ctype, dtype.id(name), types[ctype])
    end
  end
  return PROBE:format(table.concat(declarations, "\n"), table.concat(kinds, "\n"))
end

headers.PRELUDE = "ropelab_prelude.h"
headers.PROBE = probe_text()

---@type table<string, string> by name
local TEXTS = { [headers.PRELUDE] = INTEGERS .. headers.PROBE }

-- NVRTC has the contents of the empty ones built in.
for name, text in pairs {
  stdint = STDINT,
  stddef = "namespace std { using ::size_t; using ::ptrdiff_t; }\n",
  math = define(MATH_MACROS),
  limits = "#include <cuda/std/climits>\n",
  float = define(FLOAT_MACROS),
  stdio = "",
  assert = "",
} do
  TEXTS[name .. ".h"] = "#pragma once\n" .. text
  TEXTS["c" .. name] = ("#include <%s.h>\n"):format(name)
end

---Every header. The user's macros follow the prelude, where one named `T` cannot break it.
---@param defines string lines of `#define`
---@return string[] names
---@return string[] texts
function headers.all(defines)
  local names, texts = validate.sorted_keys(TEXTS), {}
  for i, name in ipairs(names) do
    texts[i] = TEXTS[name] .. (name == headers.PRELUDE and '#line 1 "defines"\n' .. defines or "")
  end
  return names, texts
end

---@param name string a kernel's, with its parameters' types if it is overloaded
---@return string # an expression for its address
function headers.address(name)
  local plain, types = name:match "^(.-)(%b())%s*$"
  return types and ("static_cast<void (*)%s>(&%s)"):format(types, plain) or "&" .. name
end

---The name expression whose symbol `signature.from_probe` reads.
---@param name string the kernel's
---@return string
function headers.probe(name)
  local template =
    "&ropelab_probe::ropelab_signature<decltype(ropelab_probe::ropelab_describe(%s))>"
  return template:format(headers.address(name))
end

return headers
