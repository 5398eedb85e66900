-- C++ symbols: what they are called in the source, and finding one by that name.
local declared = require "ropelab.kernel.declared"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local validate = require "ropelab.base.validate"

ffi.cdef [[
char *rl_demangle(const char *, char *, size_t *, int *) __asm__("__cxa_demangle");
void rl_free_demangled(void *) __asm__("free");
]]

local symbols = {}

-- Typedefs that a symbol spells out.
local ALIASES = {
  half = "__half",
  half2 = "__half2",
  nv_bfloat16 = "__nv_bfloat16",
  nv_bfloat162 = "__nv_bfloat162",
  int8_t = "signed char",
  int16_t = "short",
  int32_t = "int",
  int64_t = "long",
  uint8_t = "unsigned char",
  uint16_t = "unsigned short",
  uint32_t = "unsigned int",
  uint64_t = "unsigned long",
  size_t = "unsigned long",
}

local cxx_library

---@param symbol string
---@return string? # nil unless it is mangled
local function demangle(symbol)
  if not symbol:find "^_Z" then
    return nil
  end
  cxx_library = cxx_library or ffi.load "libstdc++.so.6"
  local text = cxx_library.rl_demangle(symbol, nil, nil, nil)
  if text == nil then
    return nil
  end
  local copy = ffi.string(text)
  ffi.C.rl_free_demangled(text)
  -- nvcc puts what is static into a namespace of its own.
  return (copy:gsub("%(anonymous namespace%)::", ""):gsub("_INTERNAL_[%w_]+::", ""))
end

---@param text string
---@param separator string one character
---@return string[] # its parts between the separators that no brackets enclose
local function split(text, separator)
  local parts, depth, start = {}, 0, 1
  for at, mark in (text .. separator):gmatch("()([<>()" .. separator .. "])") do
    depth = depth + (mark:find "[<(]" and 1 or mark:find "[>)]" and -1 or 0)
    if mark == separator and depth == 0 then
      parts[#parts + 1] = text:sub(start, at - 1):match "^%s*(.*)"
      start = at + 1
    end
  end
  return parts
end

---@class ropelab.Symbol
---@field symbol string
---@field name string as in the source, with namespaces and template arguments
---@field types? string[] of the parameters, if it is a function with a mangled symbol
---@field result? string the type that it returns, which only a template's symbol tells

---@param symbol string
---@return ropelab.Symbol
function symbols.describe(symbol)
  local text = demangle(symbol) or symbol
  local list = text:reverse():match "^%b)("
  if not list then
    return { symbol = symbol, name = text }
  end
  local head = text:sub(1, -#list - 1)
  local name = table.remove(split(head, " ")) or head
  return {
    symbol = symbol,
    name = name,
    types = #list > 2 and split(list:reverse():sub(2, -2), ",") or {},
    result = #name < #head and head:sub(1, -#name - 2) or nil,
  }
end

---@param name string
---@return string # alike for the usual spellings of one name
local function normal(name)
  local plain = name:gsub("^::", ""):gsub("std::(u?int%d+_t)", "%1"):gsub("[%w_]+", ALIASES)
  plain = plain:gsub("%f[%w_](%d+)[uUlL]+%f[^%w_]", "%1"):gsub("%([%w_: ]+%)(%-?%d)", "%1")
  return (plain:gsub("const%s+([%w_: ]-)%s*%*", "%1 const*"):gsub("%s", ""))
end

---@param entry ropelab.Symbol
---@return string
local function in_full(entry)
  return entry.name .. (entry.types and "(" .. table.concat(entry.types, ", ") .. ")" or "")
end

---Finds a symbol by itself, by its name in the source, or by that and its parameters' types.
---@param where string
---@param kind string such as "kernel"
---@param wanted string
---@param known table<string, any> by symbol
---@param advice? string follows the list of what there is
---@return string symbol
function symbols.find(where, kind, wanted, known, advice)
  if known[wanted] then
    return wanted
  end
  local target, names, matches, overloads = normal(wanted), {}, {}, {}
  for i, symbol in ipairs(validate.sorted_keys(known)) do
    local entry = symbols.describe(symbol)
    names[i] = entry.name
    if normal(entry.name) == target or normal(in_full(entry)) == target then
      matches[#matches + 1], overloads[#overloads + 1] = symbol, in_full(entry)
    end
  end
  if #matches > 1 then
    local template = '%s: more than one %s is called "%s"; name one of:\n%s'
    errors.raise(template, where, kind, wanted, declared.listing(overloads, wanted))
  elseif #matches == 0 then
    local guess = validate.suggest(wanted, validate.set(names)):match "^did you mean.*"
    local listing = #names == 0 and "there are none"
      or (guess and guess .. " There are:\n" or "there are:\n") .. declared.listing(names, wanted)
    errors.raise('%s: there is no %s "%s"; %s%s', where, kind, wanted, listing, advice or "")
  end
  return matches[1]
end

return symbols
