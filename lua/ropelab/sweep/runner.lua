-- Runs one point: builds its job, checks each implementation, and times those that are right.
local attempt = require "ropelab.attempt"
local finally = require "ropelab.finally"
local guarded = require "ropelab.guarded"
local jobs = require "ropelab.sweep.job"
local measure = require "ropelab.sweep.measure"
local storage = require "ropelab.tensor.storage"
local tables = require "ropelab.tables"
local verify = require "ropelab.sweep.verify"
local warnings = require "ropelab.timing.warnings"

local runner = {}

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

---@class ropelab.Study
---@field name string
---@field case ropelab.Case
---@field timing table the timing options
---@field baseline? string default: each point's first implementation

runner.TIMING_FIELDS = {
  "mode",
  "median_us",
  "low_us",
  "high_us",
  "noise",
  "gbps",
  "tflops",
  "copy_ratio",
  "floor_us",
  "warnings",
}
local RECHECK_SEED = 101

---@param study ropelab.Study
---@param point ropelab.Params
---@param impl? string
---@return ropelab.Row
local function new_row(study, point, impl)
  local own = tables.merge(point)
  return { sweep = study.name, params = own, impl = impl, status = "ok", warnings = {} }
end

---@param row ropelab.Row
---@param failure any
local function record_error(row, failure)
  row.status, row.reason = "error", tostring(failure)
end

---Checks the implementations.
---@param job ropelab.Job
---@param impls ropelab.Entry[]
---@param rows table<string, ropelab.Row> by name; they get the findings
---@param check fun(job: ropelab.Job, impl: ropelab.Entry, seed: integer): ropelab.Finding
---@return ropelab.Entry[] # those that are right
local function check_all(job, impls, rows, check)
  local right = {}
  for i, impl in ipairs(impls) do
    local row = rows[impl.name]
    if row.status == "ok" then
      local ran, finding = attempt(check, job, impl, RECHECK_SEED + i)
      if not ran then
        record_error(row, finding)
      elseif finding.ok then
        row.max_abs = row.max_abs or finding.max_abs
        right[#right + 1] = impl
      else
        row.status, row.reason, row.cause = "wrong", finding.reason, finding.cause
        row.max_abs = finding.max_abs
      end
    end
  end
  return right
end

---@param job ropelab.Job
---@param row ropelab.Row
---@param timing ropelab.Timing
local function record_timing(job, row, timing)
  for _, field in ipairs(runner.TIMING_FIELDS) do
    row[field] = timing[field]
  end
  if not job.check then
    warnings.add(row.warnings, "unchecked")
  end
end

---@param row ropelab.Row
---@param comparison ropelab.Comparison
---@param baseline string
local function record_comparison(row, comparison, baseline)
  row.ratio, row.ratio_low, row.ratio_high = comparison.ratio, comparison.low, comparison.high
  row.ratio_to, row.verdict = baseline, comparison.verdict
end

---@param job ropelab.Job
---@param impls ropelab.Entry[] those that are right
---@param rows table<string, ropelab.Row>
---@param study ropelab.Study
local function time_all(job, impls, rows, study)
  local baseline = study.baseline or job.impls[1].name
  local trials, comparisons
  -- One that changes a constant is named by the check below; the others must not suffer for it.
  guarded.preserving(job.constants, function()
    trials, comparisons = measure.job(job, impls, study.timing, baseline)
  end)
  for i, impl in ipairs(impls) do
    if trials[i].failed then
      record_error(rows[impl.name], trials[i].failure)
    end
  end
  check_all(job, impls, rows, verify.again)
  for i, impl in ipairs(impls) do
    if rows[impl.name].status == "ok" then
      record_timing(job, rows[impl.name], trials[i].timing)
      if comparisons[i] and rows[baseline].status == "ok" then
        record_comparison(rows[impl.name], comparisons[i], baseline)
      end
    end
  end
end

---@param study ropelab.Study
---@param point ropelab.Params
---@param job ropelab.Job
---@return ropelab.Row[]
local function run_job(study, point, job)
  local rows, by_name = {}, {}
  for i, impl in ipairs(job.impls) do
    rows[i] = new_row(study, point, impl.name)
    by_name[impl.name] = rows[i]
    if job.skip[impl.name] then
      rows[i].status, rows[i].reason = "skipped", job.skip[impl.name]
    end
  end
  local right = check_all(job, job.impls, by_name, verify.impl)
  if #right > 0 then
    local ok, failure = attempt(time_all, job, right, by_name, study)
    for _, row in ipairs(ok and {} or rows) do
      if row.status == "ok" then
        record_error(row, failure)
      end
    end
  end
  return rows
end

---An error at the point becomes a row. A malformed job is the script's mistake, and is raised.
---@param study ropelab.Study
---@param point ropelab.Params
---@return ropelab.Row[]
function runner.point(study, point)
  local built, source = attempt(study.case, tables.merge(point))
  if not built then
    local row = new_row(study, point)
    record_error(row, source)
    return { row }
  end
  local job = jobs.read(source)
  return finally(function()
    return run_job(study, point, job)
  end, function()
    if job.disposable then
      storage.free(job.workload.args)
    end
  end)
end

return runner
