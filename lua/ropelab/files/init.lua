-- rl.load and rl.save: the arguments, and the choice of format.
local device = require "ropelab.base.device"
local disk = require "ropelab.base.disk"
local errors = require "ropelab.base.errors"
local host = require "ropelab.host"
local npy = require "ropelab.files.npy"
local safetensors = require "ropelab.files.safetensors"
local validate = require "ropelab.base.validate"

---@class ropelab.LoadOptions
---@field device? string by default, the default device
---@field name? string gives this one tensor of a .safetensors file, and reads no other
---@field names? string[] gives a table of these tensors, and reads no other

---@class ropelab.LoadRequest
---@field device integer
---@field names? string[]

local files = {}

local FORMATS = { npy = npy, safetensors = safetensors }
local LOAD_OPTIONS = validate.set { "device", "name", "names" }

-- Files that are often mistaken for ours, by their first bytes.
local LOOKALIKES = {
  ["PK\3\4\20\0"] = "zip",
  ["PK\3\4\45\0"] = "zip",
  ["PK\3\4\0\0\8\8"] = "zip",
  ["version https://git-lfs"] = "pointer",
}
local ADVICE = {
  zip = "this is a zip archive (.npz or torch.save); write it with numpy.save or safetensors",
  pointer = "this is a Git LFS pointer; fetch the file with `git lfs pull`",
}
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
  for prefix, kind in pairs(LOOKALIKES) do
    if start:sub(1, #prefix) == prefix then
      source:fail("%s", ADVICE[kind])
    end
  end
  return format_by_extension(path)
    or start:sub(1, #npy.MAGIC) == npy.MAGIC and npy
    or start:find "^....%z%z%z%z{" and safetensors
    or source:fail "this is neither a .npy nor a .safetensors file"
end

---Splits "file.safetensors:name", unless a file is called just that.
---@param path string
---@return string path
---@return string? name
local function split_name(path)
  local _, colon = path:lower():find(".safetensors:", 1, true)
  if not colon or host.real_path(path) then
    return path, nil
  end
  return path:sub(1, colon - 1), path:sub(colon + 1)
end

---Reads a tensor from a .npy file, or a table of tensors by name from a .safetensors file.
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
  local request = { device = device.id(options.device, where), names = name and { name } or names }
  local loaded = disk.read(where .. ": " .. file, file, function(source)
    return format_to_load(source, file).load(source, request)
  end)
  return name and loaded[name] or loaded
end

---Writes a tensor to a .npy file, or a table of tensors by name to a .safetensors file. The file
---appears whole or not at all.
---@param path string its extension chooses the format
---@param value ropelab.Tensor|table<string, ropelab.Tensor> on any device, with any strides
function files.save(path, value)
  local where = "rl.save"
  require_path(where, path)
  local format = format_by_extension(path)
    or validate.fail(where, "path", "a name that ends in .npy or .safetensors", path)
  ---@cast format -nil
  format.save(where .. ": " .. path, path, value)
end

return files
