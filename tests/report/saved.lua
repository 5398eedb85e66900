-- Results files with chosen times, for the specs of reports.
local file = require "ropelab.results.file"
local params = require "ropelab.base.params"
local tables = require "ropelab.base.tables"

local saved = {}

-- A row of 1 MB, with an interval of 1% either side and a copy that takes 1 us.
function saved.row(point, impl, median_us, fields)
  local row = { params = point, impl = impl, status = "ok", warnings = {} }
  if median_us then
    row.mode, row.median_us = "steady", median_us
    row.low_us, row.high_us = 0.99 * median_us, 1.01 * median_us
    row.gbps, row.copy_ratio = 1000 / median_us, 1 / median_us
  end
  return tables.merge(row, fields or {})
end

-- A sweep along one axis. Its points are those of its rows, unless they are given.
function saved.sweep(name, axis, rows, points)
  local own, seen = {}, {}
  for _, row in ipairs(rows) do
    local key = params.key(row.params)
    row.sweep, own[#own + 1] = name, not seen[key] and row.params or nil
    seen[key] = true
  end
  points = points or own
  local outline = { axes = {}, sections = { { axis = axis, points = points } } }
  return { name = name, baseline = rows[1].impl, rows = rows, points = points, outline = outline }
end

-- The text of a file.
function saved.text(sweeps, header)
  local usual = { device = "cuda:0", device_name = "GPU A", script = "s.lua", script_hash = "1" }
  return file.whole(tables.merge(usual, header or {}), sweeps)
end

return saved
