-- Times a job's implementations against each other, and beside a copy that moves as many bytes.
local attempt = require "ropelab.base.attempt"
local engine = require "ropelab.timing.engine"
local limits = require "ropelab.timing.limits"
local paired = require "ropelab.timing.paired"
local plans = require "ropelab.timing.plan"
local review = require "ropelab.timing.review"
local stopping = require "ropelab.timing.stopping"

local measure = {}

---Times the copy in the same rounds as the candidates, so that drift leaves their ratio alone.
---@param job ropelab.Job
---@param candidates ropelab.Candidate[]
---@param plan ropelab.TimingPlan
---@param is_enough? ropelab.StoppingRule
---@return ropelab.Trial[] trials
---@return number? copy_us nil if no copy applies, or it failed
local function measure_with_copy(job, candidates, plan, is_enough)
  local bytes = job.workload.bytes or 0
  if bytes == 0 or not plans.times_work(plan) then
    return engine.measure(candidates, plan, is_enough)
  end
  local has_room = false
  local ok, trials = attempt(limits.with_copy, bytes / job.passes, plan.device, function(copy)
    has_room, candidates[#candidates + 1] = true, copy
    return engine.measure(candidates, plan, is_enough)
  end)
  if not has_room then
    return engine.measure(candidates, plan, is_enough)
  elseif not ok then
    error(trials, 0)
  end
  local timing = table.remove(trials).timing
  return trials, timing and timing.median_us * job.passes
end

---@param job ropelab.Job
---@param impls ropelab.Entrant[] at least one
---@param draft table the sweep's timing options
---@param baseline_name? string the implementation that the others are compared with
---@return ropelab.Trial[] trials one for each implementation
---@return table<integer, ropelab.Comparison> comparisons for each one timed with the baseline
function measure.job(job, impls, draft, baseline_name)
  local candidates, baseline = {}, nil
  for i, impl in ipairs(impls) do
    candidates[i] =
      { run = impl.value, workload = (impl.job or job).workload, isolate = impl.isolate }
    baseline = impl.name == baseline_name and i or baseline
  end
  local plan = plans.complete(draft, candidates[1])
  local is_enough = baseline and #impls > 1 and stopping.on_ratios(plan, baseline, true) or nil
  local trials, copy_us = measure_with_copy(job, candidates, plan, is_enough)
  review.trials(trials, plan, function()
    return copy_us
  end)

  local comparisons = {}
  for i, trial in ipairs(trials) do
    if baseline and trial.timing and trials[baseline].timing then
      comparisons[i] = paired.compare(trial.samples, trials[baseline].samples, plan.same_within)
    end
  end
  return trials, comparisons
end

return measure
