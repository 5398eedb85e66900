-- The file of `--out`: it takes each point's rows as they finish, and gives them back to `--resume`
-- and to a restart.
local errors = require "ropelab.base.errors"
local file = require "ropelab.results.file"
local host = require "ropelab.host"
local json = require "ropelab.base.json"
local settings = require "ropelab.base.settings"
local tables = require "ropelab.base.tables"
local status = require "ropelab.base.status"

local out = {}

local MUST_MATCH = {
  { "script_hash", "another script, or another version of this one" },
  { "device_name", "another device" },
  { "shard", "another shard" },
}
local SHOULD_MATCH = { "arguments", "ropelab", "driver", "cuda" }

---@type integer?
local descriptor
local created = false

---@type ropelab.FileScan? what the file held when this process first looked
local found

---@type { header?: string, outline?: table, cut?: integer } what must precede the next rows
local owed = {}

---@generic T
---@param result T?
---@param problem? string
---@return T
local function checked(result, problem)
  if not result then
    status.stop(status.FAILED, "cannot write %s: %s", settings.out, problem)
  end
  return result
end

---Claims the file for the whole run, restarts included.
function out.open()
  local path = settings.out
  if not path or settings.dry_run then
    return
  end
  local is_new = not host.real_path(path)
  local opened, problem = host.log_open(path)
  if not opened then
    return status.stop(status.USAGE, "--out: cannot write %s: %s", path, problem)
  elseif not settings.resume and checked(host.log_read(opened)) ~= "" then
    local template = "--out: %s exists; add --resume to carry on with it, or choose another name"
    status.stop(status.USAGE, template, path)
  end
  descriptor, created = opened, is_new
end

---Removes the file if this run made it and had nothing to put in it.
---@param finished boolean the run ended normally, which the file then says
function out.close(finished)
  local text = descriptor and checked(host.log_read(descriptor))
  if created and text == "" then
    os.remove(settings.out)
  elseif descriptor and finished and text ~= "" then
    local offset, ending = file.ending(text)
    checked(host.log_append(descriptor, ending, offset))
    checked(host.log_cut(descriptor, offset + #ending))
  end
end

---@param old ropelab.Header
---@param new ropelab.Header
local function compare_headers(old, new)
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

---@param header ropelab.Header
---@return ropelab.FileScan
local function look(header)
  local path = settings.out --[[@as string]]
  local text = descriptor and checked(host.log_read(descriptor))
    or settings.resume and host.real_path(path) and file.read_text(path)
    or ""
  local ok, scan = pcall(file.scan, text, path)
  if not ok then
    status.stop(status.USAGE, "--resume: %s", scan)
  elseif scan.header then
    -- The script's name may hold a byte that the file spells out.
    compare_headers(scan.header, json.decode(json.encode(header), "header"))
  end
  owed.header = not scan.header and file.header_line(tables.merge(header, { finished = false }))
    or nil
  owed.cut = scan.cut_at < #text and scan.cut_at or nil
  return scan
end

---@param sweep table
---@return string # equal for sweeps with the same name and points
local function identity(sweep)
  return json.encode { sweep.name, sweep.points }
end

---Prepares for a sweep's rows.
---@param number integer the sweep's place in the script
---@param sweep ropelab.Schedule
---@return table<integer, ropelab.Row[]> # the rows that the file has, by point
function out.begin(number, sweep)
  if not settings.out then
    return {}
  end
  found = found or look(sweep.header)
  local saved = found.sweeps[number]
  if saved and identity(saved) ~= identity(sweep) then
    local template = '--resume: sweep %d, "%s", has another name or other points in %s; '
      .. "give the same --set and arguments as before"
    status.stop(status.USAGE, template, number, sweep.name, settings.out)
  end
  owed.outline = not saved and file.pack_outline(sweep) or nil
  return found.finished[number] or {}
end

---@param text string
local function append(text)
  ---@cast descriptor integer
  if owed.cut then
    checked(host.log_cut(descriptor, owed.cut))
  end
  checked(host.log_append(descriptor, (owed.header or "") .. text))
  owed.cut, owed.header = nil, nil
end

---@param sweep_number integer
---@param point_number integer
---@param rows ropelab.Row[]
function out.add(sweep_number, point_number, rows)
  if descriptor then
    append(file.point_lines(sweep_number, point_number, rows, owed.outline))
    owed.outline = nil
  end
end

---Leaves a whole results file even where there were no rows to add, as in a shard with no points.
function out.write_header()
  if descriptor then
    append ""
  end
end

return out
