-- Reading parts of a file, and replacing a file in one step.
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local finally = require "ropelab.base.finally"
local host = require "ropelab.host"

local C = require("ropelab.base.native").C

-- Defined in src/host/files.c.
ffi.cdef [[
const char *rl_host_file_open(const char *path, int *descriptor, int64_t *size);
const char *rl_host_file_read(int descriptor, void *to, int64_t bytes, int64_t offset);
const char *rl_host_file_draft(const char *target, char *draft, int *descriptor);
const char *rl_host_file_write(int descriptor, const void *from, int64_t bytes);
const char *rl_host_file_commit(int descriptor, const char *draft, const char *target);
void rl_host_file_close(int descriptor);
]]

local disk = {}

local PATH_MAX = 4096

local new_descriptor, new_size = ffi.typeof "int[1]", ffi.typeof "int64_t[1]"
local new_bytes = ffi.typeof "char[?]"

---@param where string
---@param verb string
---@param reason any a C string, or NULL for success
local function check(where, verb, reason)
  if reason ~= nil then
    errors.raise("%s: cannot %s the file: %s", where, verb, ffi.string(reason))
  end
end

---@class ropelab.Source
---@field where string the public function and the path, for messages
---@field size integer in bytes
---@field descriptor integer
local Source = {}
Source.__index = Source

---Raises an error that names the file.
---@param template string
---@param ... any
function Source:fail(template, ...)
  errors.raise("%s: %s", self.where, template:format(...))
end

---Refuses a part that ends past the end of the file.
---@param part string
---@param ending number
function Source:require(part, ending)
  if ending > self.size then
    local template = "the file is cut off or damaged: %s ends at byte %.0f, but there are only %.0f"
    self:fail(template, part, ending, self.size)
  end
end

---@param memory any a C pointer
---@param offset integer
---@param bytes integer
function Source:read_into(memory, offset, bytes)
  check(self.where, "read", C.rl_host_file_read(self.descriptor, memory, bytes, offset))
end

---@param part string what is there, for messages
---@param offset integer
---@param bytes integer
---@return string
function Source:read(part, offset, bytes)
  self:require(part, offset + bytes)
  local buffer = new_bytes(bytes)
  self:read_into(buffer, offset, bytes)
  return ffi.string(buffer, bytes)
end

---Reads a little-endian unsigned integer, which is rounded past 2^53.
---@param part string
---@param offset integer
---@param bytes integer
---@return integer
function Source:read_integer(part, offset, bytes)
  local digits, value = self:read(part, offset, bytes), 0
  for i = bytes, 1, -1 do
    value = value * 256 + digits:byte(i)
  end
  return value
end

---Calls `body` with the open file, and closes it whatever happens.
---@generic T
---@param where string
---@param path string
---@param body fun(source: ropelab.Source): T
---@return T
function disk.read(where, path, body)
  local descriptor, size = new_descriptor(-1), new_size()
  return finally(function()
    check(where, "read", C.rl_host_file_open(path, descriptor, size))
    local source = { where = where, size = tonumber(size[0]), descriptor = descriptor[0] }
    return body(setmetatable(source, Source))
  end, function()
    C.rl_host_file_close(descriptor[0])
  end)
end

---@alias ropelab.Write fun(data: any, bytes: integer?) appends a string, or bytes at a C pointer

---Gives `path` the bytes that `body` writes. After a failure the folder is as it was.
---@param where string
---@param path string
---@param body fun(write: ropelab.Write)
function disk.replace(where, path, body)
  local target = host.real_path(path) or path -- a link keeps pointing at the file
  local descriptor, draft = new_descriptor(-1), new_bytes(PATH_MAX)
  local committed = false
  finally(function()
    check(where, "write", C.rl_host_file_draft(target, draft, descriptor))
    body(function(data, bytes)
      check(where, "write", C.rl_host_file_write(descriptor[0], data, bytes or #data))
    end)
    check(where, "write", C.rl_host_file_commit(descriptor[0], draft, target))
    committed = true
  end, function()
    C.rl_host_file_close(descriptor[0])
    if descriptor[0] >= 0 and not committed then
      os.remove(ffi.string(draft))
    end
  end)
end

---@param value integer
---@param bytes integer
---@return string # little-endian
function disk.pack_integer(value, bytes)
  local digits = {}
  for i = 1, bytes do
    digits[i] = math.floor(value / 256 ^ (i - 1)) % 256
  end
  return string.char(unpack(digits))
end

return disk
