-- .safetensors: the header's length, a JSON header that places each tensor, then their bytes.
local disk = require "ropelab.base.disk"
local dtype = require "ropelab.base.dtype"
local elements = require "ropelab.files.elements"
local errors = require "ropelab.base.errors"
local handle = require "ropelab.tensor.handle"
local json = require "ropelab.base.json"
local named = require "ropelab.files.named"
local utf8 = require "ropelab.base.utf8"
local validate = require "ropelab.base.validate"

local C = require("ropelab.base.native").C

local safetensors = {}

local MAX_HEADER_BYTES = 32 * 2 ^ 20
local LENGTH_BYTES = 8
local OPENING_BYTES = 64 -- room for padding before the header's brace
local ALIGNMENT = 8
local METADATA = "__metadata__"

local DTYPES = dtype.named_in "safetensors"

---@class ropelab.SafetensorsEntry: ropelab.StoredTensor
---@field name string
---@field ending integer the offset just past its last byte

---@param value any
---@return boolean
local function is_size_list(value)
  if not validate.is_list(value) then
    return false
  end
  for _, size in ipairs(value) do
    if type(size) ~= "number" or size % 1 ~= 0 or size < 0 or size > validate.MAX_INTEGER then
      return false
    end
  end
  return true
end

---@param source ropelab.Source
---@param name string
---@param fields any the header's member
---@param data_start integer
---@param request ropelab.LoadRequest
---@return ropelab.SafetensorsEntry
local function read_entry(source, name, fields, data_start, request)
  local label = "tensor " .. validate.show(name)
  if type(fields) ~= "table" or type(fields.dtype) ~= "string" then
    source:fail("the header is damaged: %s has no dtype", label)
  end
  local shape, span = fields.shape, fields.data_offsets
  if not is_size_list(shape) then
    source:fail("the header is damaged: the shape of %s must be a list of sizes", label)
  elseif not is_size_list(span) or #span ~= 2 or span[1] > span[2] then
    source:fail("the header is damaged: the data_offsets of %s must be [begin, end]", label)
  end
  local complex = request.complex and fields.dtype == "C64"
  local entry = {
    name = name,
    dtype = complex and "f32" or DTYPES[fields.dtype],
    complex = complex,
    shape = shape,
    offset = data_start + span[1],
    ending = data_start + span[2],
  }
  source:require(label, entry.ending)
  if not entry.dtype then
    entry.unusable = "dtype " .. fields.dtype
  elseif #shape + (complex and 1 or 0) > C.RL_MAX_DIMS then
    entry.unusable = #shape .. " dimensions"
  elseif elements.bytes(entry) ~= span[2] - span[1] then
    local template = "the header is damaged: %s is %s %s, which takes %.0f bytes, but it has %.0f"
    local sizes = handle.show_list(shape)
    source:fail(template, label, entry.dtype, sizes, elements.bytes(entry), span[2] - span[1])
  end
  return entry
end

---Sorts the entries by place. The format has them cover the data exactly, which also keeps a small
---file from asking for much memory.
---@param source ropelab.Source
---@param entries ropelab.SafetensorsEntry[]
---@param data_start integer
local function require_exact_cover(source, entries, data_start)
  table.sort(entries, function(a, b)
    if a.offset ~= b.offset then
      return a.offset < b.offset
    end
    return a.ending < b.ending or a.ending == b.ending and a.name < b.name
  end)
  local covered = data_start
  for _, entry in ipairs(entries) do
    if entry.offset ~= covered then
      local fault = entry.offset < covered and "overlaps another" or "follows a gap"
      source:fail("the header is damaged: tensor %s %s", validate.show(entry.name), fault)
    end
    covered = entry.ending
  end
  if covered ~= source.size then
    source:fail("the file is damaged: its last %.0f bytes are in no tensor", source.size - covered)
  end
end

---@param source ropelab.Source
---@param request ropelab.LoadRequest
---@return ropelab.SafetensorsEntry[] # in the file's order
local function read_entries(source, request)
  local length = source:read_integer("the header", 0, LENGTH_BYTES)
  local opening = math.min(length, OPENING_BYTES, math.max(source.size - LENGTH_BYTES, 1))
  if not source:read("the header", LENGTH_BYTES, opening):find "^%s*{" then
    source:fail "this is not a .safetensors file: it has no JSON header"
  end
  local data_start = LENGTH_BYTES + length
  source:require("the header", data_start)
  if length > MAX_HEADER_BYTES then
    source:fail("the header has %.0f bytes, over the limit of %d", length, MAX_HEADER_BYTES)
  end
  local header = json.decode(source:read("the header", LENGTH_BYTES, length), source.where)
  header[METADATA] = nil
  local entries = {}
  for i, name in ipairs(validate.sorted_keys(header)) do
    entries[i] = read_entry(source, name, header[name], data_start, request)
  end
  require_exact_cover(source, entries, data_start)
  return entries
end

---@param source ropelab.Source
---@param request ropelab.LoadRequest
---@return table<string, ropelab.Tensor>
function safetensors.load(source, request)
  return named.load(source, read_entries(source, request), request, function(entry)
    if entry.unusable then
      return nil, entry.unusable
    end
    return elements.read(source, entry, request)
  end)
end

---@param where string
---@param tensors any
---@return string[] # the widest dtypes first, so that every tensor is aligned
local function names_to_save(where, tensors)
  if type(tensors) ~= "table" or getmetatable(tensors) then
    validate.fail(where, "value", "a table of tensors by name, such as { x = x }", tensors)
  end
  local names, widths = {}, {}
  for name, tensor in pairs(tensors) do
    -- Other readers refuse a whole file over one name that is not UTF-8.
    if type(name) ~= "string" or name == METADATA or utf8.mend(name) ~= name then
      validate.fail(where, "each key of value", "a UTF-8 name other than " .. METADATA, name)
    end
    handle.of(where, "value." .. name, tensor)
    names[#names + 1], widths[name] = name, dtype.size(tensor.dtype)
  end
  table.sort(names, function(a, b)
    return widths[a] > widths[b] or widths[a] == widths[b] and a < b
  end)
  return names
end

---@param where string
---@param path string
---@param tensors any
function safetensors.save(where, path, tensors)
  local names, members, offset = names_to_save(where, tensors), json.object {}, 0
  for _, name in ipairs(names) do
    local tensor = tensors[name]
    local span = { offset, offset + tensor:nbytes() }
    local code = dtype.TRAITS[tensor.dtype].safetensors
    members[name] = { dtype = code, shape = tensor.shape, data_offsets = span }
    offset = span[2]
  end
  local header = json.encode(members)
  header = header .. (" "):rep(-#header % ALIGNMENT)
  if #header > MAX_HEADER_BYTES then
    local template = "%s: the header would have %d bytes, over the limit of %d"
    errors.raise(template, where, #header, MAX_HEADER_BYTES)
  end
  disk.replace(where, path, function(write)
    write(disk.pack_integer(#header, LENGTH_BYTES) .. header)
    for _, name in ipairs(names) do
      elements.write(where, write, tensors[name])
    end
  end)
end

return safetensors
