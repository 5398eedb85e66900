-- A kernel's parameters: their types, from the compiler or the user, and their names.
local declared = require "ropelab.kernel.declared"
local dtype = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local validate = require "ropelab.base.validate"

---@class ropelab.Parameter
---@field type string a scalar such as "i32", "void", "stream", or "struct" for any other type
---@field pointer boolean whether it points to that type
---@field size integer of that type, in bytes
---@field alignment integer of that type
---@field lanes integer 4 for a float4
---@field name? string

local signature = {}

local SIZES = { void = 0 }
for name, traits in pairs(dtype.TRAITS) do
  SIZES[name] = traits.size
end
for _, size in ipairs { 1, 2, 4, 8 } do
  SIZES["i" .. 8 * size], SIZES["u" .. 8 * size] = size, size
end
local NAMED_KINDS = { v = "void", s = "struct" }

---Reads the symbol of `headers.probe`, in which each number is mangled as `Li4E`.
---@param symbol string
---@return ropelab.Parameter[]
function signature.from_probe(symbol)
  local parameters = {}
  for tag, kind, size, alignment, lanes in symbol:gmatch(("Li(%d+)E"):rep(5)) do
    local id = tonumber(kind) --[[@as integer]]
    local letter = string.char(id)
    parameters[#parameters + 1] = {
      type = dtype.name(id) or NAMED_KINDS[letter] or letter .. 8 * size,
      pointer = tag % 2 == 1,
      size = tonumber(size),
      alignment = tonumber(alignment),
      lanes = tonumber(lanes),
    }
  end
  return parameters
end

-- By their names in C++, as a demangler writes them.
---@type table<string, { [1]: string, [2]: integer }> a type, and its lanes
local C_TYPES = { void = { "void", 1 }, char = { "i8", 1 }, ["signed char"] = { "i8", 1 } }
for name, bits in pairs { char = 8, short = 16, int = 32, long = 64, ["long long"] = 64 } do
  C_TYPES[name], C_TYPES["unsigned " .. name] = { "i" .. bits, 1 }, { "u" .. bits, 1 }
end
for name, traits in pairs(dtype.TRAITS) do
  for ctype, lanes in pairs(traits.cuda or {}) do
    C_TYPES[ctype] = { name, lanes }
  end
end

---@param ctype string such as "float const*"
---@param size? integer of the parameter, for a type that only its source knows
---@return ropelab.Parameter
function signature.from_c_type(ctype, size)
  local plain = ctype
  for _, qualifier in ipairs { "const", "volatile", "restrict" } do
    plain = plain:gsub(" " .. qualifier .. "%f[^%w_]", "")
  end
  local target = plain:match "^(.*)%*$" or plain:match "%(%*%)"
  if target == "CUstream_st" then
    return { type = "stream", pointer = true, size = 0, alignment = 1, lanes = 1 }
  end
  local known = C_TYPES[target or plain] or (target or ""):find "%*$" and C_TYPES["unsigned long"]
  if not known then
    local pointer = target ~= nil
    size = not pointer and size or 0
    return { type = "struct", pointer = pointer, size = size, alignment = 1, lanes = 1 }
  end
  local scalar, lanes = SIZES[known[1]], known[2]
  return {
    type = known[1],
    pointer = target ~= nil,
    size = scalar * lanes,
    alignment = lanes == 3 and scalar or scalar * lanes,
    lanes = lanes,
  }
end

---Reads a type such as "bf16* x".
---@param where string
---@param label string
---@param text any
---@return ropelab.Parameter
function signature.from_text(where, label, text)
  local base, star, name = tostring(text):match "^%s*([%w_]+)%s*(%*?)%s*([%w_]*)%s*$"
  local known, canonical = pcall(dtype.canonical, base)
  base = known and canonical or base
  if not SIZES[base] or base == "void" and star == "" then
    local types = table.concat(validate.sorted_keys(SIZES), ", "):gsub("void", "void*")
    validate.fail(where, label, ("one of %s, or a pointer to one"):format(types), text)
  end
  return {
    type = base,
    pointer = star == "*",
    size = SIZES[base],
    alignment = SIZES[base],
    lanes = 1,
    name = name ~= "" and name or nil,
  }
end

---Reads a list such as `{ "bf16* x", "i32" }`.
---@param where string
---@param list any
---@param allow_stream? boolean whether an entry may be "stream"
---@return ropelab.Parameter[]
function signature.from_list(where, list, allow_stream)
  if not validate.is_list(list) then
    validate.fail(where, "signature", 'a list of types such as { "bf16*", "i32" }', list)
  end
  local parameters = {}
  for i, entry in ipairs(list) do
    parameters[i] = allow_stream and entry == "stream" and signature.from_c_type "CUstream_st*"
      or signature.from_text(where, ("signature[%d]"):format(i), entry)
  end
  return parameters
end

---Such as "f32*", "f32x4*" or "i32".
---@param parameter ropelab.Parameter
---@return string
function signature.show_type(parameter)
  local lanes = parameter.lanes > 1 and "x" .. parameter.lanes or ""
  return parameter.type .. lanes .. (parameter.pointer and parameter.type ~= "stream" and "*" or "")
end

---Such as "scale(f32* x, i32 n)".
---@param name string
---@param parameters ropelab.Parameter[]
---@return string
function signature.show(name, parameters)
  local parts = {}
  for i, parameter in ipairs(parameters) do
    parts[i] = signature.show_type(parameter) .. (parameter.name and " " .. parameter.name or "")
  end
  return ("%s(%s)"):format(name:gsub("%b()%s*$", ""), table.concat(parts, ", "))
end

---Refuses parameters that the compiled code does not have; the driver would read past them.
---@param where string
---@param parameters ropelab.Parameter[]
---@param sizes integer[] of the code's parameters
function signature.require_sizes(where, parameters, sizes)
  if #parameters ~= #sizes then
    local template = "%s: signature lists %d parameters, but the kernel has %d (of %s bytes)"
    errors.raise(template, where, #parameters, #sizes, table.concat(sizes, ", "))
  end
  for i, parameter in ipairs(parameters) do
    if (parameter.pointer and 8 or parameter.size) ~= sizes[i] then
      local template = "%s: signature[%d] is %s, but that parameter takes %d bytes"
      errors.raise(template, where, i, signature.show_type(parameter), sizes[i])
    end
  end
end

---@param list string what stands between a function's parentheses
---@return (string|false)[]
local function names_in(list)
  local names = {}
  list = list:gsub("%b()", ""):gsub("%b<>", " "):gsub("%b[]", ""):gsub("%b{}", "")
  for declaration in list:gmatch "[^,]+" do
    declaration = declaration:gsub("=.*", ""):gsub("%f[%w_]const%f[^%w_]", "")
    local name = declaration:gsub("__restrict_*", ""):match "%S.-%f[%w_]([%a_][%w_]*)%s*$"
    names[#names + 1] = name or false
  end
  return names
end

---Adds names from the kernel's definition. The compiler does not tell them, and they serve only in
---messages, so a definition that macros obscure leaves the parameters to go by their numbers.
---@param parameters ropelab.Parameter[]
---@param name string the kernel's
---@param texts string[] the source and its headers
function signature.add_names(parameters, name, texts)
  local bare, found = name:gsub("%b<>", ""):gsub("%b()", ""):match "([%w_]+)%s*$", nil
  for _, kernel in ipairs(declared.kernels(texts)) do
    local names = kernel.name:match "[%w_]*$" == bare and names_in(kernel.parameters)
    if names and #names == #parameters then
      if found then
        return -- there is no telling which was compiled
      end
      found = names
    end
  end
  for i, parameter in ipairs(parameters) do
    parameter.name = found and found[i] or nil
  end
end

return signature
