-- Races one point's finalists in interleaved rounds. The search has already checked them.
local Row = require "ropelab.results.row"
local attempt = require "ropelab.base.attempt"
local engine = require "ropelab.timing.engine"
local finally = require "ropelab.base.finally"
local jobs = require "ropelab.sweep.job"
local paired = require "ropelab.timing.paired"
local params = require "ropelab.base.params"
local plans = require "ropelab.timing.plan"
local stopping = require "ropelab.timing.stopping"
local storage = require "ropelab.tensor.storage"
local tables = require "ropelab.base.tables"

local final = {}

---@param study ropelab.Study
---@param shape ropelab.Params
---@param finalists table[]
---@param rows ropelab.Row[] get the times
local function time_finalists(study, shape, finalists, rows)
  local built, runners = {}, {}
  finally(function()
    for i, candidate in ipairs(finalists) do
      built[i] = jobs.read(study.case(tables.merge(shape, { candidate = candidate })))
      runners[i] = { run = built[i].impls[1].value, workload = built[i].workload }
    end
    local plan = plans.complete(study.timing, runners[1])
    local trials =
      engine.measure(runners, plan, #runners > 1 and stopping.on_ratios(plan, 1, true) or nil)
    for i, trial in ipairs(trials) do
      if trial.failed then
        Row.record_error(rows[i], trial.failure)
      else
        Row.record_timing(rows[i], trial.timing, built[i])
      end
      if trial.timing and trials[1].timing then
        local found = paired.compare(trial.samples, trials[1].samples, plan.same_within)
        Row.record_comparison(rows[i], found, params.label(finalists[1]))
      end
    end
  end, function()
    for _, job in ipairs(built) do
      storage.free(job.disposable and job.workload.args or {})
    end
  end)
end

---@param study ropelab.Study
---@param shape ropelab.Params
---@param finalists table[] the search's fastest first
---@return ropelab.Row[] # each named after its candidate
function final.race(study, shape, finalists)
  if #finalists == 0 then
    local row = Row.new(study.name, shape)
    Row.record_error(row, "every candidate was rejected")
    return { row }
  end
  local rows = {}
  for i, candidate in ipairs(finalists) do
    rows[i] = Row.new(study.name, shape, params.label(candidate))
  end
  local ok, failure = attempt(time_finalists, study, shape, finalists, rows)
  for _, row in ipairs(ok and {} or rows) do
    Row.record_error(row, failure)
  end
  return rows
end

return final
