-- Whether a file's rows come from the work that `--resume` is about to carry on with.
local errors = require "ropelab.base.errors"
local host = require "ropelab.host"
local inputs = require "ropelab.base.inputs"
local json = require "ropelab.base.json"
local settings = require "ropelab.base.settings"
local status = require "ropelab.base.status"

local provenance = {}

local MUST_MATCH = {
  { "script_hash", "another script, or another version of this one" },
  { "device_name", "another device" },
  { "shard", "another shard" },
}
local SHOULD_MATCH = { "arguments", "ropelab", "driver", "cuda" }

-- In place of a hash: the rows come from several versions of the file, whatever it holds now.
local MIXED = "mixed"

---@param old ropelab.Header
---@param new ropelab.Header
function provenance.check_header(old, new)
  for _, rule in ipairs(MUST_MATCH) do
    local name = rule[1]
    if old[name] ~= new[name] then
      local template = "--resume: %s is from %s (%s is %s there, %s here)"
      local there, here = old[name] or "none", new[name] or "none"
      status.stop(status.USAGE, template, settings.out, rule[2], name, there, here)
    end
  end
  for _, name in ipairs(SHOULD_MATCH) do
    local there, here = json.encode(old[name]), json.encode(new[name])
    if there ~= here then
      errors.warn("--resume: %s is %s in %s, and %s now", name, there, settings.out, here)
    end
  end
end

---@param what string
---@param change string
local function warn(what, change)
  local template = "--resume: %s %s since rows of %s were made; they are kept, and may be stale"
  errors.warn(template, what, change, settings.out)
end

---Warns of each file that differs. One that the script itself rewrites may be in any of its states.
---@param recorded ropelab.Input[]
---@return ropelab.Input[] # to store with any further rows, so that the warning lasts
function provenance.check_files(recorded)
  local order, hashes, marks = {}, {}, {}
  for _, input in ipairs(recorded) do
    local path = input.file
    if path then
      order[#order + 1] = not hashes[path] and path or nil
      hashes[path] = hashes[path] or {}
      hashes[path][input.hash] = true
    end
  end
  for _, path in ipairs(order) do
    local place = inputs.locate(path)
    local hash = inputs.hash_of(place)
    if hashes[path][MIXED] or hash and not hashes[path][hash] then
      warn(path, "has been edited")
      marks[#marks + 1] = { file = path, hash = MIXED }
    elseif not host.real_path(place) and inputs.is_code(path) then -- others were temporary
      warn(path, "has been removed")
    end
  end
  return marks
end

---Warns of each source string that the script, now at its end, has not made again.
---@param recorded ropelab.Input[]
function provenance.check_strings(recorded)
  local said = {}
  for _, input in ipairs(recorded) do
    local name = input.kernel
    if name and not said[name] and not inputs.has(input) then
      said[name] = true
      warn(('the source of the kernel "%s"'):format(name), "has changed")
    end
  end
end

return provenance
