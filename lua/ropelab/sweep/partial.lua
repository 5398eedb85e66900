-- Shows what an interrupted sweep had done. It works from the journal, since the process that ran
-- the sweep may be gone.
local errors = require "ropelab.base.errors"
local progress = require "ropelab.sweep.progress"
local sample = require "ropelab.results.sample"
local tables = require "ropelab.base.tables"

local partial = {}

---@param history ropelab.History
function partial.print(history)
  if not history.sweep then
    return
  end
  local number, finished = history.sweep.number, 0
  local results = tables.merge(history.sweeps[number])
  results.header, results.rows = history.sweep.header, {}
  for point = 1, #results.points do
    local rows = history.rows[number][point]
    finished = finished + (rows and 1 or 0)
    for _, row in ipairs(rows or {}) do
      results.rows[#results.rows + 1], results.baseline = row, results.baseline or row.impl
    end
  end
  local planned = #results.points
  sample.trim(results)
  progress.clear()
  if finished > 0 then
    setmetatable(results, require "ropelab.sweep.results"):print()
  end
  local template = 'ropelab: "%s" was interrupted after %d of %d points'
  errors.tell(template, results.name, finished, planned)
end

return partial
