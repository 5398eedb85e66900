-- The file of `--out`: it takes each point's rows as they finish, and gives them to `--resume`.
local Keeper = require "ropelab.results.keeper"
local file = require "ropelab.results.file"
local host = require "ropelab.host"
local inputs = require "ropelab.base.inputs"
local outlines = require "ropelab.results.outlines"
local provenance = require "ropelab.results.provenance"
local settings = require "ropelab.base.settings"
local status = require "ropelab.base.status"
local tables = require "ropelab.base.tables"

local out = {}

---@type ropelab.Keeper?
local keeper

---What the file held when the run began. It is read once, however many restarts follow.
---@type ropelab.FileScan
out.found = file.scan("", "")

---@type ropelab.Header? that of this process's first sweep
local header

---@type ropelab.Input[] to store with the next rows
local owed_inputs = {}

---Claims the file for the whole run, restarts included.
function out.open()
  local path = settings.out
  if not path then
    return
  elseif not settings.dry_run then
    local problem
    keeper, problem = Keeper.open(path)
    if not keeper then
      return status.stop(status.USAGE, "--out: cannot write %s: %s", path, problem)
    elseif not settings.resume and keeper.initial ~= "" then
      local template = "--out: %s exists; add --resume to carry on with it, or choose another name"
      status.stop(status.USAGE, template, path)
    end
  end
  local text = keeper and keeper.initial
    or settings.resume and host.real_path(path) and file.read_text(path)
    or ""
  local ok, scan = pcall(file.scan, text, path)
  if not ok then
    status.stop(status.USAGE, "--resume: %s", scan)
  end
  out.found = scan
  inputs.watch()
end

---Call before each sweep.
---@param sweep_header ropelab.Header
function out.begin(sweep_header)
  if not header and out.found.header then
    provenance.check_header(out.found.header, sweep_header)
    owed_inputs = provenance.check_files(out.found.inputs)
  end
  header = header or sweep_header
end

---@param text string
local function append(text)
  ---@cast keeper ropelab.Keeper
  if keeper:is_begun() then
    keeper:write(text)
  elseif out.found.header then
    keeper:write("", out.found.cut_at)
    keeper:write(text)
  else
    keeper:write(file.header_line(tables.merge(header, { finished = false })) .. text, 0)
  end
end

---@param sweep ropelab.SweepRecord
---@param point_number integer
---@param rows ropelab.Row[]
---@param is_first boolean the file has no rows of this sweep yet
function out.add(sweep, point_number, rows, is_first)
  if keeper then
    local read = inputs.take()
    table.move(owed_inputs, 1, #owed_inputs, #read + 1, read)
    owed_inputs = {}
    local extra = { outline = is_first and outlines.pack(sweep) or nil }
    extra.inputs = read[1] and read
    append(file.point_lines(sweep.number, point_number, rows, extra))
  end
end

---Leaves a whole results file even where there were no rows to add, as in a shard with no points.
function out.write_header()
  if keeper and not keeper:is_begun() then
    append ""
  end
end

---Takes over a file that the last worker had to make anew, and with it the lock.
function out.guard()
  if keeper and keeper:is_begun() then
    keeper:guard()
  end
end

---@param finished boolean the run ended normally, which the file then says
function out.close(finished)
  if keeper and finished and keeper:is_begun() then
    local offset, ending = file.ending(keeper:text())
    keeper:write(ending, offset)
  end
  if keeper then
    keeper:close()
  end
end

return out
