-- Times several functions in interleaved rounds, so that drift in the clocks hits them all alike.
local Ring = require "ropelab.timing.ring"
local attempt = require "ropelab.base.attempt"
local counters = require "ropelab.timing.counters"
local coverage = require "ropelab.timing.coverage"
local finally = require "ropelab.base.finally"
local modes = require("ropelab.timing.plan").modes
local native = require "ropelab.base.native"
local result = require "ropelab.timing.result"
local speed = require "ropelab.timing.speed"
local stopping = require "ropelab.timing.stopping"
local stopwatch = require "ropelab.timing.stopwatch"
local warnings = require "ropelab.timing.warnings"
local watch = require "ropelab.timing.watch"

local C = native.C

local engine = {}

local WARM_UP_US, WARM_UP_BUDGET_SHARE = 10000, 0.1
-- However slow the function, a median needs a few samples.
local MIN_ROUNDS, MAX_TRIES = 3, 2

---@class ropelab.Candidate
---@field run function
---@field workload ropelab.Workload candidates with the same workload share its copies
---@field is_yardstick? boolean timed for reference, and not compared with the baseline
---@field isolate? fun(step: function, ...) takes each step, so as to answer for a crash in it

---@class ropelab.Trial
---@field candidate ropelab.Candidate
---@field ring ropelab.Ring
---@field sampler? ropelab.Sampler
---@field outside_bytes number the largest tensor touched that is not among the arguments
---@field samples number[]
---@field warnings string[]
---@field counters? ropelab.Counters
---@field failed? boolean
---@field failure? any the error that ended the trial
---@field timing? ropelab.Timing present unless it failed

---@param step function
---@param ... any
local function call(step, ...)
  step(...)
end

---Takes a step of a trial that is still running. An error ends that trial alone.
---@param step fun(trial: ropelab.Trial, plan: ropelab.TimingPlan)
---@param trial ropelab.Trial
---@param plan ropelab.TimingPlan
local function advance(step, trial, plan)
  if not trial.failed then
    local ok, failure = attempt(trial.candidate.isolate or call, step, trial, plan)
    if not ok then
      trial.failed, trial.failure = true, failure
    end
  end
end

---Runs outside any gate or capture: loading a module behind either would deadlock or fail.
---@param trial ropelab.Trial
---@param plan ropelab.TimingPlan
local function warm_up(trial, plan)
  local run = trial.candidate.run
  local end_us = C.rl_clock_us() + math.min(WARM_UP_US, plan.budget_us * WARM_UP_BUDGET_SHARE)
  trial.outside_bytes = watch.first_call(run, trial.ring, plan.device)
  native.check(C.rl_device_sync(plan.device))
  while C.rl_clock_us() < end_us do
    trial.ring:call(run, 1)
    native.check(C.rl_device_sync(plan.device))
  end
end

---@param trial ropelab.Trial
---@param plan ropelab.TimingPlan
local function prepare(trial, plan)
  local mode = modes[plan.mode]
  if mode.timed_in then
    coverage.require(plan.device, function()
      trial.ring:call(trial.candidate.run, 1)
    end, mode.timed_in)
  end
  if mode.review then
    mode.review(trial, plan.device)
  end
  trial.sampler = mode.sampler(trial.candidate.run, trial.ring, plan)
  if trial.sampler.prepare then
    trial.sampler.prepare()
  end
end

---@param trial ropelab.Trial
---@param plan ropelab.TimingPlan
local function sample(trial, plan)
  local call_us = trial.sampler.sample(trial.warnings)
  -- An error that a kernel left on the device belongs to this trial, not the next.
  native.check(C.rl_device_sync(plan.device))
  trial.samples[#trial.samples + 1] = call_us
end

---@param trial ropelab.Trial
---@param plan ropelab.TimingPlan
local function conclude(trial, plan)
  if stopwatch.launches_block(plan.device) then
    warnings.add(trial.warnings, "launch_blocking")
  end
  if trial.sampler.conclude then
    trial.sampler.conclude(trial.warnings)
  end
end

---@param trials ropelab.Trial[]
---@param plan ropelab.TimingPlan
---@param is_enough ropelab.StoppingRule
local function run_rounds(trials, plan, is_enough)
  local end_us = C.rl_clock_us() + plan.budget_us * #trials
  for round = 1, math.huge do
    for turn = 1, #trials do
      advance(sample, trials[(round + turn) % #trials + 1], plan) -- each leads a round in turn
    end
    if round >= MIN_ROUNDS and C.rl_clock_us() > end_us or is_enough(trials, round) then
      return
    end
  end
end

---Samples once the device is at its full speed, and once more if that changed meanwhile.
---@param trials ropelab.Trial[]
---@param plan ropelab.TimingPlan
---@param is_enough ropelab.StoppingRule
local function sample_steadily(trials, plan, is_enough)
  local device_watch = not modes[plan.mode].skips_gpu_work and speed.watch(plan.device)
  for try = 1, MAX_TRIES do
    local was_fast = not device_watch or device_watch:settle()
    run_rounds(trials, plan, is_enough)
    local stayed_fast = not device_watch or device_watch:look()
    local is_last = stayed_fast or not was_fast or try == MAX_TRIES
    for _, trial in ipairs(trials) do
      if not is_last then
        trial.samples = {}
      elseif not (was_fast and stayed_fast) or speed.has_drifted(trial.samples, plan.device) then
        warnings.add(trial.warnings, "speed_changed")
      end
    end
    if is_last then
      return
    end
  end
end

---@param trials ropelab.Trial[]
local function release(trials)
  for _, trial in ipairs(trials) do
    if trial.sampler and trial.sampler.close then
      trial.sampler.close()
    end
    trial.ring:free()
  end
end

---Times the candidates. One that raises is marked as failed, and the others carry on.
---@param candidates ropelab.Candidate[]
---@param plan ropelab.TimingPlan
---@param is_enough? ropelab.StoppingRule default: once every median is precise
---@return ropelab.Trial[] # in the candidates' order
function engine.measure(candidates, plan, is_enough)
  local trials, rings, copies = {}, {}, modes[plan.mode].copies
  finally(function()
    for i, candidate in ipairs(candidates) do
      local workload = candidate.workload
      local ring = rings[workload] or Ring.new()
      trials[i] = { candidate = candidate, ring = ring, samples = {}, warnings = {} }
      if not rings[workload] then
        rings[workload] = ring
        ring:fill(workload, copies and copies(workload, plan) or 1)
      end
    end
    for _, step in ipairs { warm_up, prepare } do
      for _, trial in ipairs(trials) do
        advance(step, trial, plan)
      end
    end
    sample_steadily(trials, plan, is_enough or stopping.on_medians(plan))
    for _, trial in ipairs(plan.counters and trials or {}) do
      if not trial.candidate.is_yardstick then
        advance(counters.gather, trial, plan)
      end
    end
  end, function()
    release(trials)
  end)
  for _, trial in ipairs(trials) do
    advance(conclude, trial, plan)
    trial.timing = not trial.failed and result.new(trial, plan) or nil
  end
  return trials
end

---Passes on the error of the first trial that failed, if any did.
---@param trials ropelab.Trial[]
function engine.raise_failure(trials)
  for _, trial in ipairs(trials) do
    if trial.failed then
      error(trial.failure, 0)
    end
  end
end

return engine
