-- Runs one point: builds its job, checks each implementation, and times those that are right.
local Row = require "ropelab.results.row"
local attempt = require "ropelab.base.attempt"
local finally = require "ropelab.base.finally"
local guard = require "ropelab.check.guard"
local jobs = require "ropelab.sweep.job"
local measure = require "ropelab.sweep.measure"
local storage = require "ropelab.tensor.storage"
local tables = require "ropelab.base.tables"
local verify = require "ropelab.sweep.verify"
local warnings = require "ropelab.timing.warnings"

local runner = {}

---@class ropelab.Study
---@field name string
---@field case ropelab.Case
---@field timing table the timing options
---@field baseline? string default: each point's first implementation
---@field around_call? fun(run: function, ...) makes the calls of an implementation's first check

local RECHECK_SEED = 101

---Checks the implementations.
---@param job ropelab.Job
---@param impls ropelab.Entrant[]
---@param rows table<string, ropelab.Row> by name; they get the findings
---@param check fun(job: ropelab.Job, impl: ropelab.Entry, index: integer): ropelab.Finding
---@return ropelab.Entrant[] # those that are right
local function check_all(job, impls, rows, check)
  local right = {}
  for i, impl in ipairs(impls) do
    local row = rows[impl.name]
    if row.status == "ok" then
      local ran, finding = attempt(check, impl.job or job, impl, i)
      if not ran then
        Row.record_error(row, finding)
      elseif finding.ok then
        row.max_abs = row.max_abs or finding.max_abs
        right[#right + 1] = impl
        if finding.vacuous then
          warnings.add(row.warnings, "vacuous")
        end
      else
        row.status, row.reason, row.cause = "wrong", finding.reason, finding.cause
        row.max_abs = finding.max_abs
      end
    end
  end
  return right
end

---@param job ropelab.Job
---@param impls ropelab.Entrant[] those that are right
---@param rows table<string, ropelab.Row>
---@param study ropelab.Study
local function time_all(job, impls, rows, study)
  local baseline = study.baseline or job.impls[1].name
  local trials, comparisons
  -- One that changes a constant is named by the check below; the others must not suffer for it.
  guard.preserving(job.constants, function()
    trials, comparisons = measure.job(job, impls, study.timing, baseline)
  end)
  for i, impl in ipairs(impls) do
    if trials[i].failed then
      Row.record_error(rows[impl.name], trials[i].failure)
    end
  end
  check_all(job, impls, rows, function(own_job, impl, i)
    return verify.again(own_job, impl, RECHECK_SEED + i, trials[i].timing)
  end)
  for i, impl in ipairs(impls) do
    if rows[impl.name].status == "ok" then
      Row.record_timing(rows[impl.name], trials[i].timing, impl.job or job)
      if comparisons[i] and rows[baseline].status == "ok" then
        Row.record_comparison(rows[impl.name], comparisons[i], baseline)
      end
    end
  end
end

---@param study ropelab.Study
---@param point ropelab.Params
---@param job ropelab.Job
---@return ropelab.Row[] # one for each implementation, in order
function runner.job(study, point, job)
  local rows, by_name = {}, {}
  for i, impl in ipairs(job.impls) do
    rows[i] = Row.new(study.name, point, impl.name)
    by_name[impl.name] = rows[i]
    if job.skip[impl.name] then
      rows[i].status, rows[i].reason = "skipped", job.skip[impl.name]
    end
  end
  local right = check_all(job, job.impls, by_name, function(own_job, impl)
    return verify.impl(own_job, impl, study.around_call)
  end)
  if #right > 0 then
    local ok, failure = attempt(time_all, job, right, by_name, study)
    for _, row in ipairs(ok and {} or rows) do
      if row.status == "ok" then
        Row.record_error(row, failure)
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
    local row = Row.new(study.name, point)
    Row.record_error(row, source)
    return { row }
  end
  local job = jobs.read(source)
  return finally(function()
    return runner.job(study, point, job)
  end, function()
    if job.disposable then
      storage.free(job.workload.args)
    end
  end)
end

return runner
