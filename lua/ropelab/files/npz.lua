-- NumPy's .npz: a zip archive with a .npy file for each name.
local ffi = require "ffi"
local finally = require "ropelab.base.finally"
local named = require "ropelab.files.named"
local npy = require "ropelab.files.npy"
local pickles = require "ropelab.files.pickles"
local validate = require "ropelab.base.validate"

local C = require("ropelab.base.native").C

-- Defined in src/host/zip.c.
ffi.cdef [[
void *rl_host_zip_open(const char *path, double *members);
int rl_host_zip_step(void *zip, bool first, char *name, int room, double *facts, uint64_t *place);
int rl_host_zip_enter(void *zip, const uint64_t *place);
int rl_host_zip_read(void *zip, void *to, int64_t bytes);
int rl_host_zip_leave(void *zip);
void rl_host_zip_close(void *zip);
]]

local npz = {}

local NAME_BYTES = 2 ^ 16 -- a name's length is stored in 16 bits
local MAX_RATIO = 1032 -- the most that deflate can shrink anything by
local DAMAGED = "this is a zip archive that is cut off, damaged or encrypted"

local new_numbers, new_place = ffi.typeof "double[3]", ffi.typeof "uint64_t[2]"
local new_name = ffi.typeof "char[?]"

---@class ropelab.ZipMember
---@field name string without ".npy"
---@field size integer
---@field place any

---@param source ropelab.Source
---@param zip any
---@param count integer
---@param path string
---@return ropelab.ZipMember[] # the arrays
local function list_arrays(source, zip, count, path)
  local arrays, seen, packed = {}, {}, 0
  local buffer, facts = new_name(NAME_BYTES), new_numbers()
  for index = 1, count do
    local place = new_place()
    local code = C.rl_host_zip_step(zip, index == 1, buffer, NAME_BYTES, facts, place)
    packed = packed + facts[2]
    -- These bounds keep a small file from asking for much memory.
    if code ~= 0 or packed > source.size or facts[1] > MAX_RATIO * facts[2] then
      source:fail("%s, or one that is compressed with something other than deflate", DAMAGED)
    end
    local file = ffi.string(buffer, facts[0])
    local name = not file:find "^__MACOSX/" and file:match "^(.*)%.npy$"
    if file:find "/data%.pkl$" then
      source:fail("%s", pickles.advice(path))
    elseif seen[name] then
      source:fail("the archive has two arrays called %s", validate.show(name))
    elseif name then
      arrays[#arrays + 1], seen[name] = { name = name, size = facts[1], place = place }, true
    end
  end
  if #arrays == 0 then
    source:fail "this is a zip archive with no .npy file in it"
  end
  return arrays
end

---Opens a member as a source, which can only be read from its start onwards.
---@param archive ropelab.Source
---@param zip any
---@param member ropelab.ZipMember
---@return ropelab.Source
local function enter(archive, zip, member)
  local where = ("%s: array %s"):format(archive.where, validate.show(member.name))
  local source = setmetatable({ where = where, size = member.size }, getmetatable(archive))
  local position = 0
  function source.read_into(_, memory, offset, bytes)
    assert(offset == position, "a member of an archive is read in order")
    position = position + bytes
    local failed = C.rl_host_zip_read(zip, memory, bytes) ~= 0
    if failed or bytes > 0 and position == member.size and C.rl_host_zip_leave(zip) ~= 0 then
      source:fail("%s", DAMAGED)
    end
  end
  if C.rl_host_zip_enter(zip, member.place) ~= 0 then
    source:fail("%s", DAMAGED)
  end
  return source
end

---@param source ropelab.Source
---@param request ropelab.LoadRequest
---@return table<string, ropelab.Tensor>
function npz.load(source, request)
  local count = new_numbers()
  local zip = C.rl_host_zip_open(request.path, count)
  if zip == nil then
    local start = source:read("the header", 0, math.min(source.size, 4))
    local cause = start == "PK\5\6" and "this is a zip archive with nothing in it"
      or start:find "^PK" and DAMAGED
    source:fail("%s", cause or "this is not a .npz file: it is no zip archive")
  end
  return finally(function()
    local members = list_arrays(source, zip, count[0], request.path)
    return named.load(source, members, request, function(member)
      local inner = enter(source, zip, member)
      local stored = npy.describe(inner, request)
      if stored.unusable then
        return nil, stored.unusable
      end
      return npy.read(inner, stored, request)
    end)
  end, function()
    C.rl_host_zip_close(zip)
  end)
end

return npz
