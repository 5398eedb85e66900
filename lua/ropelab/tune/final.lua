-- Races one point's finalists in interleaved rounds. The search has already checked them.
local attempt = require "ropelab.attempt"
local engine = require "ropelab.timing.engine"
local finally = require "ropelab.finally"
local jobs = require "ropelab.sweep.job"
local paired = require "ropelab.timing.paired"
local params = require "ropelab.sweep.params"
local plans = require "ropelab.timing.plan"
local stopping = require "ropelab.timing.stopping"
local storage = require "ropelab.tensor.storage"
local sweep_runner = require "ropelab.sweep.runner"
local tables = require "ropelab.tables"

local final = {}

---@param study ropelab.Study
---@param shape ropelab.Params
---@param finalists table[]
---@param rows ropelab.Row[] get the times
local function time_finalists(study, shape, finalists, rows)
  local runners = {}
  finally(function()
    for i, candidate in ipairs(finalists) do
      local job = jobs.read(study.case(tables.merge(shape, { candidate = candidate })))
      runners[i] = { run = job.impls[1].value, workload = job.workload }
    end
    local plan = plans.complete(study.timing, runners[1])
    local trials =
      engine.measure(runners, plan, #runners > 1 and stopping.on_ratios(plan, 1, true) or nil)
    for i, trial in ipairs(trials) do
      local row = rows[i]
      if trial.failed then
        row.status, row.reason = "error", tostring(trial.failure)
      end
      for _, field in ipairs(trial.timing and sweep_runner.TIMING_FIELDS or {}) do
        row[field] = trial.timing[field]
      end
      if trial.timing and trials[1].timing then
        local found = paired.compare(trial.samples, trials[1].samples, plan.same_within)
        row.ratio, row.ratio_low, row.ratio_high = found.ratio, found.low, found.high
        row.ratio_to, row.verdict = rows[1].impl, found.verdict
      end
    end
  end, function()
    for _, runner in ipairs(runners) do
      storage.free(runner.workload.disposable and runner.workload.args or {})
    end
  end)
end

---@param study ropelab.Study
---@param shape ropelab.Params
---@param finalists table[] the search's fastest first
---@return ropelab.Row[] # each named after its candidate
function final.race(study, shape, finalists)
  local rows = {}
  for i = 1, math.max(1, #finalists) do
    local impl = finalists[i] and params.label(finalists[i])
    rows[i] = {
      sweep = study.name,
      params = tables.merge(shape),
      impl = impl,
      status = "ok",
      warnings = {},
    }
  end
  if #finalists == 0 then
    rows[1].status, rows[1].reason = "error", "every candidate was rejected"
    return rows
  end
  local ok, failure = attempt(time_finalists, study, shape, finalists, rows)
  for _, row in ipairs(ok and {} or rows) do
    row.status, row.reason = "error", tostring(failure)
  end
  return rows
end

return final
