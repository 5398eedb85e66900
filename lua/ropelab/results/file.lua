-- The results file, in JSON Lines: a header, then rows. Only this and outlines.lua know the layout,
-- which docs/reference/results-file.md describes.
local errors = require "ropelab.base.errors"
local json = require "ropelab.base.json"
local measures = require "ropelab.results.measures"
local outlines = require "ropelab.results.outlines"
local params = require "ropelab.base.params"
local record = require "ropelab.base.record"
local sample = require "ropelab.results.sample"
local tables = require "ropelab.base.tables"
local validate = require "ropelab.base.validate"

local file = {}

local FORMAT, VERSION = "ropelab-results", 1
file.FORMAT, file.VERSION = FORMAT, VERSION
local HEADER_START = ('{"format":"%s","version":%d'):format(FORMAT, VERSION)
-- The end of a run is a field of the last line: readers take any line of its own for a row.
local END_MARK = ',"run_finished":true'
local STATUSES = validate.set { "ok", "wrong", "skipped", "error", "crashed", "timeout" }

---@class ropelab.Header
---@field format string
---@field version integer
---@field device string "cpu" or "cuda:N"
---@field device_name string
---@field driver? string
---@field cuda? string
---@field ropelab string
---@field luajit string
---@field seed integer
---@field script? string
---@field script_hash? string
---@field arguments? string[]
---@field shard? string "I/N"
---@field date string
---@field finished? boolean whether the run ended normally; nil where the file does not say

---@class ropelab.SavedSweep
---@field name string
---@field number integer its place among the sweeps of its script, from 1
---@field identity? ropelab.Identity
---@field baseline? string
---@field outline ropelab.Outline
---@field points ropelab.Params[] all that it should have, in every shard
---@field rows ropelab.Row[] of the finished points, in the order of `points`
---@field header ropelab.Header

---@class ropelab.ResultsFile
---@field header ropelab.Header
---@field sweeps ropelab.SavedSweep[]
---@field inputs ropelab.Input[]

---@class ropelab.FileScan
---@field header? ropelab.Header absent if the file ends before the header does
---@field sweeps table<integer, ropelab.SavedSweep> by number, without `rows`
---@field finished table<integer, table<integer, ropelab.Row[]>> by sweep, then by point
---@field inputs ropelab.Input[] the code that the rows were made with
---@field whole_bytes integer the length of what no later run rewrites: up to the last whole point's
---closing brace, before which `END_MARK` goes
---@field cut_at integer the length without a last point that was cut short

---@param header table the environment
---@return string # with its line break
function file.header_line(header)
  local rest = tables.merge(header)
  rest.format, rest.version, rest.finished = nil, nil, nil
  rest.marks_end = header.finished ~= nil or nil
  return HEADER_START .. (next(rest) and "," .. record.encode(rest):sub(2) or "}") .. "\n"
end

---@param text string whole lines
---@return integer offset from which the text is replaced, to say that its run has finished
---@return string ending what replaces it
function file.ending(text)
  local offset = #text
  while offset > 0 and text:sub(offset, offset) ~= "}" do
    offset = offset - 1
  end
  offset = offset - 1
  if text:sub(offset - #END_MARK + 1, offset) == END_MARK then
    offset = offset - #END_MARK
  end
  return offset, END_MARK .. "}\n"
end

---@param sweep_number integer
---@param point_number integer
---@param rows ropelab.Row[] all of the point's
---@param extra table for the first row: `outline`, if it is the sweep's first, and `inputs`
---@return string # a line for each row
function file.point_lines(sweep_number, point_number, rows, extra)
  local lines = {}
  for i, row in ipairs(rows) do
    local stored = tables.merge(row, i == 1 and extra or nil)
    stored.params = json.object(tables.merge(row.params))
    stored.sweep_number, stored.point, stored.point_rows = sweep_number, point_number, #rows
    lines[i] = record.encode(stored) .. "\n"
  end
  return table.concat(lines)
end

---@param header table the environment
---@param sweeps table[] such as `read` or `rl.sweep` gives
---@return string # the text of a file
function file.whole(header, sweeps)
  local parts = { file.header_line(header) }
  for sweep_number, sweep in ipairs(sweeps) do
    local numbers = outlines.number_points(sweep.points)
    local by_point = tables.group(sweep.rows, function(row)
      return numbers[params.key(row.params)]
    end)
    local extra = { outline = outlines.pack(sweep) }
    for number = 1, #sweep.points do
      if by_point[number] then
        parts[#parts + 1] = file.point_lines(sweep_number, number, by_point[number], extra)
        extra = {}
      end
    end
  end
  local text = table.concat(parts)
  local offset, ending = file.ending(text)
  return header.finished and text:sub(1, offset) .. ending or text
end

---@param line string
---@param path string
---@return ropelab.Header
local function read_header(line, path)
  local ok, header = pcall(record.decode, line, path)
  if not ok or type(header) ~= "table" or header.format ~= FORMAT then
    errors.raise('%s is not a results file: its first line lacks "format": "%s"', path, FORMAT)
  elseif header.version ~= VERSION then
    local template = "%s has version %s of the results format, but this ropelab reads version %d"
    errors.raise(template, path, validate.show(header.version), VERSION)
  end
  for _, name in ipairs { "device", "device_name", "driver", "script", "script_hash", "shard" } do
    if header[name] ~= nil then
      validate.type(path .. ":1", name, header[name], "string")
    end
  end
  return header
end

---@param line string
---@param where string
---@return table # a row, still with the fields that place it
local function read_row(line, where)
  local row = validate.type(where, "a row", record.decode(line, where), "table")
  if row.format == FORMAT then
    errors.raise("%s: a second header; give results files one by one, not joined", where)
  end
  for _, name in ipairs { "sweep_number", "point", "point_rows" } do
    validate.integer(where, name, row[name], 1)
  end
  validate.type(where, "sweep", row.sweep, "string")
  validate.type(where, "params", row.params, "table")
  validate.choice(where, "status", row.status, STATUSES)
  for _, name in ipairs { "impl", "reason", "cause" } do
    if row[name] ~= nil then
      validate.type(where, name, row[name], "string")
    end
  end
  for _, measure in ipairs(measures.ALL) do
    if row[measure.name] ~= nil or measure.required and row.status == "ok" then
      validate.type(where, measure.name, row[measure.name], measure.type)
    end
  end
  if row.status == "ok" then
    validate.number(where, "median_us", row.median_us, 0)
  end
  for _, warning in ipairs(validate.list(where, "warnings", row.warnings)) do
    validate.type(where, "each warning", warning, "string")
  end
  for _, input in ipairs(validate.list(where, "inputs", row.inputs or {})) do
    validate.type(where, "each input", input, "table")
    validate.type(where, "an input's file or kernel", input.file or input.kernel, "string")
    validate.type(where, "an input's hash", input.hash, "string")
  end
  return row
end

---Reads the text of a results file that may have been cut short at any byte.
---@param text string
---@param path string for messages
---@return ropelab.FileScan
function file.scan(text, path)
  local scan = { sweeps = {}, finished = {}, inputs = {}, whole_bytes = 0, cut_at = 0 }
  local first, start = text:match "^([^\n]*)\n()"
  if not first and text:sub(1, #HEADER_START) == HEADER_START:sub(1, #text) then
    return scan
  end
  local header = read_header(first or text, path) --[[@as table]]
  scan.header, scan.cut_at = header, start and start - 1 or #text
  local marks_end, ended = header.marks_end, header.run_finished
  header.marks_end, header.run_finished = nil, nil

  local line_number, group, group_key, outlined = 1, {}, nil, {}
  local stop = start and text:find("\n", start, true)
  while stop do
    local line = text:sub(start, stop - 1)
    line_number = line_number + 1
    if line:find "%S" then
      local where = ("%s:%d"):format(path, line_number)
      local row = read_row(line, where)
      local number, point, count = row.sweep_number, row.point, row.point_rows
      local sweep = outlined[number] or outlines.read_sweep(row, where)
      outlined[number], sweep.header = sweep, scan.header
      validate.integer(where, "point", point, 1, #sweep.points)
      if params.key(row.params) ~= params.key(sweep.points[point]) then
        errors.raise("%s: params are not those of point %d in the outline", where, point)
      end
      local key = number .. ":" .. point
      group, group_key = key == group_key and group or {}, key
      row.sweep_number, row.point, row.point_rows, row.outline = nil, nil, nil, nil
      table.move(row.inputs or {}, 1, #(row.inputs or {}), #scan.inputs + 1, scan.inputs)
      ended, row.run_finished, row.inputs = row.run_finished, nil, nil
      group[#group + 1] = row
      local finished = scan.finished[number] or {}
      if finished[point] then
        errors.raise('%s: point %d of "%s" is in the file twice', where, point, sweep.name)
      elseif #group == count then
        scan.sweeps[number], scan.finished[number], finished[point] = sweep, finished, group
        scan.cut_at = stop
      end
    end
    start, stop = stop + 1, text:find("\n", stop + 1, true)
  end
  header.finished = ended == true and not text:find("%S", scan.cut_at + 1)
  if not (marks_end or header.finished) then
    header.finished = nil
  end
  scan.whole_bytes = file.ending(text:sub(1, scan.cut_at))
  return scan
end

---@param path string
---@return string
function file.read_text(path)
  local handle, problem = io.open(path, "rb")
  if not handle then
    errors.raise("cannot read %s", problem)
  end
  ---@cast handle file*
  local text, read_problem = handle:read "*a"
  handle:close()
  return text or errors.raise("cannot read %s: %s", path, read_problem)
end

---Reads a results file. A point that lacks some of its rows is left out, as not yet run.
---@param path string
---@return ropelab.ResultsFile
function file.read(path)
  local text = file.read_text(path)
  -- An editor may drop the last line break, and that row is whole all the same.
  local tail = text:sub(-1) == "}" and text:reverse():match("^[^\n]*"):reverse()
  local scan = file.scan(tail and pcall(record.decode, tail, path) and text .. "\n" or text, path)
  if not scan.header then
    errors.raise("%s holds no results: it ends before its header does", path)
  end
  local sweeps = {}
  for number, sweep in pairs(scan.sweeps) do
    sweeps[#sweeps + 1], sweep.rows = sweep, {}
    for point = 1, #sweep.points do
      for _, row in ipairs(scan.finished[number][point] or {}) do
        sweep.rows[#sweep.rows + 1], sweep.baseline = row, sweep.baseline or row.impl
      end
    end
    sample.trim(sweep)
  end
  table.sort(sweeps, function(a, b)
    return a.number < b.number
  end)
  return { header = scan.header, sweeps = sweeps, inputs = scan.inputs }
end

return file
