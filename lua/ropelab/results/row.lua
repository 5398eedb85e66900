-- A row: what became of one implementation at one point.
local measures = require "ropelab.results.measures"
local tables = require "ropelab.base.tables"
local warnings = require "ropelab.timing.warnings"

local Row = {}

---@class ropelab.Row: ropelab.Measured
---@field sweep string
---@field params ropelab.Params
---@field impl? string absent where the case itself failed
---@field status "ok"|"wrong"|"skipped"|"error"|"crashed"|"timeout"
---@field reason? string why the status is not ok
---@field cause? string the kind of mistake, where the check names one
---@field warnings string[]

---A row that is ok so far.
---@param sweep string its name
---@param point ropelab.Params
---@param impl? string
---@return ropelab.Row
function Row.new(sweep, point, impl)
  return { sweep = sweep, params = tables.merge(point), impl = impl, status = "ok", warnings = {} }
end

---@param row ropelab.Row
---@return boolean
function Row.has_failed(row)
  return row.status ~= "ok" and row.status ~= "skipped"
end

---@param row ropelab.Row
---@param failure any
function Row.record_error(row, failure)
  row.status, row.reason = "error", tostring(failure)
end

---@param row ropelab.Row
---@param timing ropelab.Timing
---@param job ropelab.Job
function Row.record_timing(row, timing, job)
  for _, measure in ipairs(measures.ALL) do
    if measure.timed then
      row[measure.name] = timing[measure.name]
    end
  end
  table.move(timing.warnings, 1, #timing.warnings, #row.warnings + 1, row.warnings)
  if not job.check then
    warnings.add(row.warnings, "unchecked")
  end
end

---@param row ropelab.Row
---@param comparison ropelab.Comparison
---@param baseline string
function Row.record_comparison(row, comparison, baseline)
  row.ratio, row.ratio_low, row.ratio_high = comparison.ratio, comparison.low, comparison.high
  row.ratio_to, row.verdict = baseline, comparison.verdict
end

return Row
