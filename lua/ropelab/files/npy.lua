-- NumPy's .npy: a magic string, a version, a Python dict that describes one array, then its bytes.
local disk = require "ropelab.base.disk"
local dtype = require "ropelab.base.dtype"
local elements = require "ropelab.files.elements"
local errors = require "ropelab.base.errors"
local handle = require "ropelab.tensor.handle"

local C = require("ropelab.base.native").C

local npy = { MAGIC = "\147NUMPY" }

local MAX_HEADER_BYTES = 64 * 1024
local ALIGNMENT = 64

-- The width of the header's length, by the format's major version.
local LENGTH_BYTES = { 2, 4, 4 }

local DTYPES = dtype.named_in "npy"
local COMPLEX_PARTS = { c8 = "f32", c16 = "f64" }

-- The Python literals that a header holds.
local VALUE_PATTERNS = { "^(%b'')()", '^(%b"")()', "^(%b())()", "^(%b[])()", "^(%a+)()" }
local BOOLEANS = { True = true, False = false }

---@param header string
---@return table<string, string>? # the text of each value; nil unless the header is one dict
local function split_dict(header)
  local fields, at = {}, header:match "^%s*{%s*()"
  while at and not header:find("^}%s*$", at) do
    local _, key, start = header:match("^(['\"])([%w_]+)%1%s*:%s*()", at)
    if not key or fields[key] then
      return nil
    end
    local after
    for _, pattern in ipairs(VALUE_PATTERNS) do
      if not after then
        fields[key], after = header:match(pattern, start)
      end
    end
    at = after and (header:match("^%s*,%s*()", after) or header:match("^%s*()}", after))
  end
  return at and fields
end

---@param text string
---@return integer[]? # nil unless the text is a tuple of sizes
local function parse_shape(text)
  local shape, at = {}, text:match "^%(%s*()"
  while at and at < #text do
    local digits, after = text:match("^(%d+)L?%s*()", at) -- Python 2 wrote 3L
    shape[#shape + 1] = tonumber(digits)
    at = after and (text:match("^,%s*()", after) or after == #text and after)
  end
  return at and shape or nil
end

---@param source ropelab.Source
---@return string header
---@return integer offset of the data
local function read_header(source)
  local magic = source:read("the header", 0, math.min(source.size, #npy.MAGIC))
  if magic ~= npy.MAGIC:sub(1, #magic) then
    source:fail "this is not a .npy file: it does not start with \\x93NUMPY"
  end
  local major, minor = source:read("the header", #npy.MAGIC, 2):byte(1, 2)
  local width = minor == 0 and LENGTH_BYTES[major]
    or source:fail(".npy version %d.%d is unknown; expected 1.0, 2.0 or 3.0", major, minor)
  ---@cast width integer
  local length = source:read_integer("the header", #npy.MAGIC + 2, width)
  local start = #npy.MAGIC + 2 + width
  source:require("the header", start + length)
  if length > MAX_HEADER_BYTES then
    source:fail("the header has %d bytes, over the limit of %d", length, MAX_HEADER_BYTES)
  end
  return source:read("the header", start, length), start + length
end

---@return string # the dtypes that a file can hold, as NumPy calls them
local function numpy_names()
  local names = {}
  for _, name in pairs(DTYPES) do
    names[#names + 1] = dtype.TRAITS[name].aliases[1] or name
  end
  table.sort(names)
  return table.concat(names, ", ", 1, #names - 1) .. " or " .. names[#names]
end

---@param source ropelab.Source
---@param request ropelab.LoadRequest
---@return ropelab.StoredTensor
function npy.describe(source, request)
  local header, offset = read_header(source)
  local fields = split_dict(header) or {}
  local shape, column_major = parse_shape(fields.shape or ""), BOOLEANS[fields.fortran_order]
  if not fields.descr or not shape or column_major == nil then
    source:fail "the header is damaged: expected a dict of descr, fortran_order and shape"
  end
  local order, code = fields.descr:match "^['\"]([<>=|]?)(%w+)['\"]$"
  local part = request.complex and COMPLEX_PARTS[code]
  local stored = {
    dtype = part or DTYPES[code],
    complex = part and true,
    shape = shape,
    offset = offset,
    big_endian = order == ">",
    column_major = column_major,
  }
  if not stored.dtype then
    stored.unusable = "dtype " .. fields.descr:sub(1, 80)
  elseif #shape + (part and 1 or 0) > C.RL_MAX_DIMS then
    stored.unusable = #shape .. " dimensions"
  end
  return stored
end

---@param source ropelab.Source
---@param stored ropelab.StoredTensor
---@param request ropelab.LoadRequest
---@return ropelab.Tensor
function npy.read(source, stored, request)
  local tensor = elements.read(source, stored, request)
  local unread = source.size - stored.offset - tensor:nbytes()
  if unread > 0 then
    errors.warn("%s: ignored %.0f bytes after the first array", source.where, unread)
  end
  return tensor
end

---@param source ropelab.Source
---@param request ropelab.LoadRequest
---@return ropelab.Tensor
function npy.load(source, request)
  if request.names then
    source:fail "a .npy file holds one tensor and no names, so give no name"
  end
  local stored = npy.describe(source, request)
  if not stored.dtype then
    local advice = COMPLEX_PARTS[stored.unusable:match "c%d+"] and "; complex = true reads it" or ""
    local template = "%s is not supported; convert it with astype to %s, or use .safetensors%s"
    source:fail(template, stored.unusable, numpy_names(), advice)
  end
  return npy.read(source, stored, request)
end

---@param tensor ropelab.Tensor
---@return string # all that comes before the data
local function encode_header(tensor)
  local sizes = handle.show_list(tensor.shape):sub(2, -2) .. (#tensor.shape == 1 and "," or "")
  local template = "{'descr': '%s%s', 'fortran_order': False, 'shape': (%s), }"
  local traits = dtype.TRAITS[tensor.dtype]
  local order = traits.size == 1 and "|" or "<" -- a single byte has none
  local dict, start = template:format(order, traits.npy, sizes), npy.MAGIC .. "\1\0"
  local header = dict .. (" "):rep(-(#start + LENGTH_BYTES[1] + #dict + 1) % ALIGNMENT) .. "\n"
  return start .. disk.pack_integer(#header, LENGTH_BYTES[1]) .. header
end

---@param where string
---@param path string
---@param tensor any
function npy.save(where, path, tensor)
  if type(tensor) == "table" and not getmetatable(tensor) then
    errors.raise("%s: a .npy file holds one tensor; save a table of them as .safetensors", where)
  end
  handle.of(where, "value", tensor)
  if not dtype.TRAITS[tensor.dtype].npy then
    local advice = 'save it as .safetensors, or convert it first with :to { dtype = "f32" }'
    errors.raise("%s: NumPy has no %s; %s", where, tensor.dtype, advice)
  end
  disk.replace(where, path, function(write)
    write(encode_header(tensor))
    elements.write(where, write, tensor)
  end)
end

return npy
