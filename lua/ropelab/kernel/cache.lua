-- Compiled kernels on disk. An entry holds its whole key and a checksum, so neither a clash of
-- names nor damage can give the wrong code, and it is renamed into place, so writers need no lock.
local bit = require "bit"
local disk = require "ropelab.base.disk"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local sources = require "ropelab.kernel.sources"
local validate = require "ropelab.base.validate"

ffi.cdef 'int rl_make_folder(const char *path, unsigned mode) __asm__("mkdir");'

local cache = {}

local FORMAT = "ropelab kernel 2"
local OWNER_ONLY = tonumber("700", 8)

local warned = false

---32-bit FNV-1a.
---@param text string
---@return string # 8 hexadecimal digits
local function checksum(text)
  local hash = bit.tobit(0x811c9dc5)
  for i = 1, #text do
    hash = bit.bxor(hash, text:byte(i))
    hash = bit.tobit(hash * 0x193 + bit.lshift(hash, 24))
  end
  return bit.tohex(hash)
end

---@param name string
---@return string?
local function variable(name)
  local value = os.getenv(name)
  return value ~= "" and value or nil
end

---@return string?
local function folder()
  local home = variable "HOME"
  local base = variable "XDG_CACHE_HOME" or home and home .. "/.cache"
  return variable "ROPELAB_CACHE" or base and base .. "/ropelab/kernels"
end

---@param text string
---@return string
local function with_length(text)
  return #text .. "\n" .. text
end

---@param parts string[] all that the compiler's output depends on
---@return string
function cache.key(parts)
  local pieces = { FORMAT }
  for i, part in ipairs(parts) do
    pieces[i + 1] = with_length(part)
  end
  return table.concat(pieces, "\n")
end

---@param key string
---@return any # a table of strings; nil if it is missing or damaged
function cache.get(key)
  local place = folder()
  local ok, entry = pcall(sources.read, "", ("%s/%s.kernel"):format(place, checksum(key)))
  if not (place and ok) or entry:sub(1, #key) ~= key then
    return nil
  end
  local body = entry:sub(#key + 9)
  if entry:sub(#key + 1, #key + 8) ~= checksum(body) then
    return nil
  end
  local strings, position = {}, 1
  while position <= #body do
    local field, length, start = body:match("^(%S+) (%d+)\n()", position)
    if not field then
      return nil
    end
    position = start + length
    strings[field] = body:sub(start, position - 1)
  end
  return strings
end

---Stores a result. A cache that cannot be written costs only time, so it is only a warning.
---@param key string
---@param strings table by name
function cache.put(key, strings)
  local place = folder()
  if not place then
    return
  end
  for ending in (place .. "/"):gmatch "[^/]()/" do
    ffi.C.rl_make_folder(place:sub(1, ending - 1), OWNER_ONLY)
  end
  local pieces = {}
  for i, field in ipairs(validate.sorted_keys(strings)) do
    pieces[i] = field .. " " .. with_length(strings[field])
  end
  local body, path = table.concat(pieces), ("%s/%s.kernel"):format(place, checksum(key))
  local ok, failure = pcall(disk.replace, path, path, function(write)
    write(key .. checksum(body) .. body)
  end)
  if not ok and not warned then
    warned = true
    errors.warn("kernels are not cached; set ROPELAB_CACHE to a writable folder (%s)", failure)
  end
end

return cache
