-- The signatures of host functions, from readelf's listing of an object's debugging information.
-- Symbols alone would tell nothing of C functions, results, enums, structs or parameters' names.
local signature = require "ropelab.kernel.signature"
local symbols = require "ropelab.kernel.symbols"

local dwarf = {}

---@class ropelab.HostParameter: ropelab.Parameter
---@field layout? string for a struct, a C++ type that is passed in the same way
---@field by_address? boolean it is a reference to a constant
---@field is_status? boolean it is a cudaError_t

---@class ropelab.HostFunction
---@field parameters? ropelab.HostParameter[]
---@field result? ropelab.HostParameter nil for void
---@field refusal? string why it cannot be called, in place of the rest

---@alias ropelab.DebugEntry table its attributes by name, its `tag`, and its children as a list

local LINKS = { type = true, specification = true, abstract_origin = true }
local TRANSPARENT =
  { typedef = true, const_type = true, volatile_type = true, restrict_type = true }
local RECORDS = { structure_type = "struct", class_type = "struct", union_type = "union" }
local REFERENCES = { reference_type = true, rvalue_reference_type = true }
-- By DWARF's number for an encoding.
local KINDS = { [2] = "bool", [4] = "f", [5] = "i", [6] = "i", [7] = "u", [8] = "u", [16] = "u" }

---@param listing string of `readelf --debug-dump=info`
---@return ropelab.DebugEntry[]
local function parse(listing)
  local all, by_offset, open = {}, {}, {}
  for line in listing:gmatch "[^\n]+" do
    local name, value = line:match "^ +<%x+> +DW_AT_([%w_]+) *: (.*)"
    if name then
      all[#all][name] = value:match "^%(ind.-%): (.*)" or value
    else
      local depth, offset, tag = line:match "^ <(%d+)><(%x+)>: .*%(DW_TAG_([%w_]+)%)"
      if tag then
        local entry = { tag = tag, parent = open[depth - 1] }
        table.insert(entry.parent or {}, entry)
        all[#all + 1], by_offset[offset], open[tonumber(depth)] = entry, entry, entry
      end
    end
  end
  for _, each in ipairs(all) do
    for link in pairs(LINKS) do
      each[link] = each[link] and by_offset[each[link]:match "<0x(%x+)>"]
    end
  end
  return all
end

---@param type? ropelab.DebugEntry
---@return ropelab.DebugEntry? # without typedefs and qualifiers; nil for void
local function plain(type)
  while type and TRANSPARENT[type.tag] do
    type = type.type
  end
  return type
end

---@param type ropelab.DebugEntry
---@return string? # such as "i32", for a number or an enum
local function scalar_of(type)
  type = type.tag == "enumeration_type" and plain(type.type) or type
  local kind = type.tag == "base_type" and KINDS[tonumber(type.encoding:match "%d+")]
  local bytes = tonumber(type.byte_size)
  if kind and bytes <= 8 and (kind ~= "f" or bytes >= 4) then
    return kind == "bool" and kind or kind .. 8 * bytes
  end
end

---Whether a member function keeps its class from being passed as plain bytes.
---@param method ropelab.DebugEntry
---@return boolean?
local function is_special(method)
  local name, class = method.name or "", method.parent
  local other = #method == 2 and plain(method[2].type)
  local copies = other and REFERENCES[other.tag] and plain(other.type) == class
  local is_own = not method.artificial and not (method.defaulted or ""):find "^1"
  return method.virtuality ~= nil
    or is_own and (name:find "^~" ~= nil or copies and name == (class.name or ""):match "^[^<]*")
end

---@param entry ropelab.DebugEntry
---@return string # an attribute for any alignment that it asks for
local function aligned(entry)
  return entry.alignment and (" __attribute__((aligned(%d)))"):format(entry.alignment) or ""
end

---@param type ropelab.DebugEntry
---@return string? # C++ for a type with the same bytes and registers; nil if there is none
local function layout_of(type)
  local scalar = scalar_of(type)
  if scalar or type.tag == "pointer_type" then
    return scalar or "u64"
  elseif type.tag == "array_type" then
    local count, element = 1, layout_of(plain(type.type) or {})
    for _, range in ipairs(type) do
      count = count * (tonumber(range.count) or (tonumber(range.upper_bound) or -1) + 1)
    end
    return element and count > 0 and ("struct { %s items[%d]; }"):format(element, count) or nil
  elseif not RECORDS[type.tag] or type.declaration then
    return nil
  end
  local members = {}
  for _, member in ipairs(type) do
    if member.tag == "subprogram" and is_special(member) or member.bit_size then
      return nil
    elseif member.tag == "inheritance" or member.tag == "member" and not member.declaration then
      local layout = layout_of(plain(member.type) or {})
      if not layout then
        return nil
      end
      members[#members + 1] = ("%s m%d%s;"):format(layout, #members, aligned(member))
    end
  end
  local template = "%s%s { %s }"
  return members[1]
    and template:format(RECORDS[type.tag], aligned(type), table.concat(members, " "))
end

---@param type? ropelab.DebugEntry without typedefs
---@param suffix ""|"*"
---@return ropelab.HostParameter
local function named(type, suffix)
  local scalar = type and scalar_of(type)
  if scalar then
    return signature.from_text("", "", scalar .. suffix) --[[@as ropelab.HostParameter]]
  end
  local name = type and (type.tag == "pointer_type" and "void*" or type.name or "struct") or "void"
  local size = type and tonumber(type.byte_size)
  return signature.from_c_type(name .. suffix, size) --[[@as ropelab.HostParameter]]
end

---@param declared ropelab.DebugEntry
---@return ropelab.HostParameter? # nil for a type that Lua cannot give
local function parameter_of(declared)
  local type = plain(declared) or {}
  if type.tag == "pointer_type" then
    return named(plain(type.type), "*")
  elseif REFERENCES[type.tag] then
    local parameter = parameter_of(type.type)
    if parameter and type.type.tag ~= "const_type" then
      return named(plain(type.type), "*") -- so that the caller sees what is written
    elseif parameter then
      parameter.by_address = true
    end
    return parameter
  end
  local layout = layout_of(type)
  if layout then
    local parameter = named(type, "")
    parameter.layout, parameter.is_status = layout, type.name == "cudaError" or nil
    return parameter
  end
end

---@param entry ropelab.DebugEntry
---@param attribute string
---@return any # from the entry, or from the declaration that it completes
local function inherited(entry, attribute)
  local origin = entry.specification or entry.abstract_origin
  return entry[attribute] or origin and inherited(origin, attribute)
end

---@param entry ropelab.DebugEntry a function, or a function's type
---@return ropelab.HostFunction
local function function_of(entry)
  local parameters, listed = {}, {}
  for _, child in ipairs(entry) do
    for _, each in ipairs(child.tag == "GNU_formal_parameter_pack" and child or { child }) do
      listed[#listed + 1] = each.tag:find "^formal_parameter" and each or nil
    end
    if child.tag == "unspecified_parameters" then
      return { refusal = "it takes a variable number of arguments" }
    end
  end
  for i, each in ipairs(listed) do
    local type = inherited(each, "type")
    parameters[i] = parameter_of(type)
    if not parameters[i] then
      local name = type.name or (plain(type.type) or {}).name or "of a type"
      return { refusal = ("parameter %d is %s, which is not plain data"):format(i, name) }
    end
    parameters[i].name = inherited(each, "name")
  end
  local returned = plain(inherited(entry, "type"))
  local result = returned and (returned.tag == "pointer_type" or scalar_of(returned))
  if returned and not result then
    return { refusal = "its result is neither a number nor a pointer" }
  end
  return { parameters = parameters, result = returned and parameter_of(returned) }
end

---A function's type has no names for its parameters, so they come from a definition that fits.
---@param described ropelab.HostFunction
---@param name string the function's, in the source
---@param entries ropelab.DebugEntry[]
local function add_names(described, name, entries)
  local bare = name:gsub("%b<>", ""):match "([%w_]+)%s*$"

  ---@param parameters? ropelab.HostParameter[]
  ---@return string
  local function types_of(parameters)
    local types = {}
    for i, parameter in ipairs(parameters or {}) do
      types[i] = signature.show_type(parameter)
    end
    return table.concat(types, " ")
  end

  for _, entry in ipairs(entries) do
    local own = entry.tag == "subprogram" and not entry.declaration and inherited(entry, "name")
    local parameters = own and own:match "^[^<]*" == bare and function_of(entry).parameters
    if parameters and types_of(parameters) == types_of(described.parameters) then
      for i, parameter in ipairs(parameters) do
        described.parameters[i].name = parameter.name
      end
      return
    end
  end
end

---On the host, nvcc gives a `__device__` function a body that declares `___` and exits.
---@param entry ropelab.DebugEntry a function
---@return boolean
local function is_device_only(entry)
  for _, child in ipairs(entry) do
    if child.tag == "variable" and child.name == "___" then
      return true
    end
  end
  return false
end

---@param listing string of `readelf --debug-dump=info`
---@param defined table<string, true> the object's global symbols
---@param pointers table<string, string> for each variable that points to a function, its name
---@return table<string, ropelab.HostFunction> # by symbol, also for variables that point to one
function dwarf.functions(listing, defined, pointers)
  local found, kernels, entries = {}, {}, parse(listing)
  for _, entry in ipairs(entries) do
    local name = (entry.tag == "subprogram" or entry.tag == "variable") and inherited(entry, "name")
    local symbol = name and (inherited(entry, "linkage_name") or name)
    local stub = name and name:match "^__device_stub_(_Z.*)"
    if stub then
      kernels[stub], kernels[symbols.describe(stub).name] = true, true
    elseif defined[symbol] and entry.tag == "variable" then
      local pointer = pointers[name] and plain(inherited(entry, "type"))
      local target = pointer and plain(pointer.type)
      if target and target.tag == "subroutine_type" then
        found[symbol] = function_of(target)
        add_names(found[symbol], pointers[name], entries)
      end
    elseif defined[symbol] and not (entry.declaration or entry.abstract_origin) then
      local is_method = inherited(entry, "object_pointer") ~= nil
      found[symbol] = not (is_method or is_device_only(entry)) and function_of(entry) or nil
    end
  end
  for symbol in pairs(kernels) do
    found[symbol] = found[symbol] and { refusal = "it is a kernel, which rl.kernel launches" }
  end
  return found
end

return dwarf
