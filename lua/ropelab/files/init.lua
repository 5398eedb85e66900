-- rl.load and rl.save: the arguments, and the choice of format.
local device = require "ropelab.base.device"
local disk = require "ropelab.base.disk"
local errors = require "ropelab.base.errors"
local host = require "ropelab.host"
local npy = require "ropelab.files.npy"
local npz = require "ropelab.files.npz"
local pickles = require "ropelab.files.pickles"
local safetensors = require "ropelab.files.safetensors"
local validate = require "ropelab.base.validate"

---@class ropelab.LoadOptions
---@field device? string by default, the default device
---@field name? string gives this one tensor of a .safetensors or .npz file, and reads no other
---@field names? string[] gives a table of these tensors, and reads no other
---@field complex? boolean reads complex numbers, as a last dimension of 2: real, imaginary

---@class ropelab.LoadRequest
---@field path string
---@field device integer
---@field names? string[]
---@field single? boolean without `names`, the file must hold just one tensor
---@field complex? boolean
---@field found_complex? boolean set by the reader

local files = {}

local FORMATS = { npy = npy, npz = npz, safetensors = safetensors }
local LOAD_OPTIONS = validate.set { "device", "name", "names", "complex" }
local HOLD_NAMES = { ".safetensors:", ".npz:", ".pt:", ".pth:" }

local SNIFFED_BYTES = 32

---@param where string
---@param path any
local function require_path(where, path)
  if type(path) ~= "string" or path == "" or path:find "%z" then
    validate.fail(where, "path", "the name of a file", path)
  end
end

---@param path string
---@return any # the format's module, or nil
local function format_by_extension(path)
  return FORMATS[path:lower():match "%.(%w+)$"]
end

---@param source ropelab.Source
---@param path string
---@return any # the format's module
local function format_to_load(source, path)
  local start = source:read("the header", 0, math.min(source.size, SNIFFED_BYTES))
  if start:find "^version https://git%-lfs" then
    source:fail "this is a Git LFS pointer; fetch the file with `git lfs pull`"
  elseif start:sub(1, #pickles.OLD_MAGIC) == pickles.OLD_MAGIC then
    source:fail("%s", pickles.advice(path))
  end
  return (start:find "^PK\3\4" or start:find "^PK\5\6") and npz
    or format_by_extension(path)
    or start:sub(1, #npy.MAGIC) == npy.MAGIC and npy
    or start:find "^....%z%z%z%z{" and safetensors
    or source:fail "this is neither a .npy nor a .safetensors file, nor a .npz archive"
end

---Splits "file.safetensors:name", unless a file is called just that.
---@param path string
---@return string path
---@return string? name
local function split_name(path)
  for _, ending in ipairs(HOLD_NAMES) do
    local _, colon = path:lower():find(ending, 1, true)
    if colon and not host.real_path(path) then
      return path:sub(1, colon - 1), path:sub(colon + 1)
    end
  end
  return path, nil
end

---@param where string
---@param request ropelab.LoadRequest
---@return any
local function read(where, request)
  return disk.read(where .. ": " .. request.path, request.path, function(source)
    return format_to_load(source, request.path).load(source, request)
  end)
end

---Reads a tensor from a .npy file, or a table of tensors by name from .safetensors or .npz.
---"file.safetensors:q" gives the tensor q alone, as `name` does.
---@param path string
---@param options? ropelab.LoadOptions
---@return any # a dense tensor, or a plain table of them
function files.load(path, options)
  local where = "rl.load"
  require_path(where, path)
  options = validate.options(where, options, LOAD_OPTIONS)
  local file, name = split_name(path)
  local names = options.names
  if options.name ~= nil and name or names ~= nil and (name or options.name ~= nil) then
    errors.raise("%s: give only one of name, names and a path that ends in :NAME", where)
  elseif options.name ~= nil then
    name = validate.type(where, "name", options.name, "string")
  elseif names ~= nil then
    for i, each in ipairs(validate.list(where, "names", names)) do
      validate.type(where, ("names[%d]"):format(i), each, "string")
    end
  end
  local loaded = read(where, {
    path = file,
    device = device.id(options.device, where),
    names = name and { name } or names,
    complex = validate.flag(where, "complex", options.complex),
  })
  return name and loaded[name] or loaded
end

---The one tensor that a word of a command line stands for, on the default device.
---@param where string
---@param path string FILE, or FILE:NAME
---@return ropelab.Tensor
---@return boolean complex whether its last dimension is the two parts of a complex number
function files.load_one(where, path)
  require_path(where, path)
  local file, name = split_name(path)
  local request = { path = file, names = name and { name }, single = true, complex = true }
  request.device = device.id(nil, where)
  local loaded = read(where, request)
  return getmetatable(loaded) and loaded or select(2, next(loaded)), request.found_complex or false
end

---Writes a tensor to a .npy file, or a table of tensors by name to a .safetensors file. The file
---appears whole or not at all.
---@param path string its extension chooses the format
---@param value ropelab.Tensor|table<string, ropelab.Tensor> on any device, with any strides
function files.save(path, value)
  local where = "rl.save"
  require_path(where, path)
  local format = format_by_extension(path)
  if not (format and format.save) then
    validate.fail(where, "path", "a name that ends in .npy or .safetensors", path)
  end
  format.save(where .. ": " .. path, path, value)
end

return files
