-- A row: what became of one implementation at one point.
local tables = require "ropelab.base.tables"
local warnings = require "ropelab.timing.warnings"

local Row = {}

---@class ropelab.Row
---@field sweep string
---@field params ropelab.Params
---@field impl? string absent where the case itself failed
---@field status "ok"|"wrong"|"skipped"|"error"|"crashed"|"timeout"
---@field reason? string why the status is not ok
---@field cause? string the kind of mistake, where the check names one
---@field mode? string
---@field median_us? number
---@field low_us? number the lower end of the median's 95% confidence interval
---@field high_us? number its upper end
---@field noise? number
---@field gbps? number
---@field tflops? number
---@field copy_ratio? number the time of a copy that moves `bytes`, over this one's
---@field floor_us? number what the mode reads for an empty kernel
---@field ratio? number this one's time over the baseline's, from the same rounds
---@field ratio_low? number the lower end of the ratio's 95% confidence interval
---@field ratio_high? number its upper end
---@field ratio_to? string the baseline's name
---@field verdict? "faster"|"slower"|"same"|"unresolved"
---@field max_abs? number the largest error that the check found
---@field warnings string[]


-- stylua: ignore
local TIMING_FIELDS = {
  "mode", "median_us", "low_us", "high_us", "noise", "gbps", "tflops", "copy_ratio", "floor_us",
  "warnings",
}

---A row that is ok so far.
---@param sweep string its name
---@param point ropelab.Params
---@param impl? string
---@return ropelab.Row
function Row.new(sweep, point, impl)
  return { sweep = sweep, params = tables.merge(point), impl = impl, status = "ok", warnings = {} }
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
  for _, field in ipairs(TIMING_FIELDS) do
    row[field] = timing[field]
  end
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
