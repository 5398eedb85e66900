-- Sets fresh timings beside the mode's floor, a copy and a roofline, and warns of what is in doubt.
local gpu_state = require "ropelab.timing.gpu_state"
local limits = require "ropelab.timing.limits"
local native = require "ropelab.base.native"
local plans = require "ropelab.timing.plan"
local roofline = require "ropelab.timing.roofline"
local warnings = require "ropelab.timing.warnings"

local C = native.C

local review = {}

local LAUNCH_BOUND_FLOORS = 2
-- A kernel that mostly reads can beat a copy a little. On a CPU a copy also reads the lines that it
-- writes, which a kernel that works in place is spared.
local GPU_HEADROOM, CPU_HEADROOM = 1.15, 2
-- Asking the driver can take longer than a short timing, so an answer serves for this long.
local STATE_LIFE_US = 100000

---@type table<integer, { state?: ropelab.GpuState, expires_us: number }>
local readings = {}

---@param device_id integer
---@return ropelab.GpuState?
local function recent_state(device_id)
  if not readings[device_id] or C.rl_clock_us() > readings[device_id].expires_us then
    local state = gpu_state.read(device_id)
    readings[device_id] = { state = state, expires_us = C.rl_clock_us() + STATE_LIFE_US }
  end
  return readings[device_id].state
end

---Adds the warnings that follow from a GPU's state.
---@param doubts string[]
---@param state ropelab.GpuState
function review.gpu(doubts, state)
  if state.power_limited or state.heat_limited then
    warnings.add(doubts, "throttled")
  end
  if (state.other_processes or 0) > 0 then
    warnings.add(doubts, "shared_gpu")
  end
end

---@param timing ropelab.Timing with `gbps`
---@param plan ropelab.TimingPlan
---@return boolean
local function outruns_memory(timing, plan)
  -- The usual case, which need not pay for the large copy that measures the memory.
  if plans.modes[plan.mode].evicts and (timing.copy_ratio or 0) <= 1 then
    return false
  end
  local headroom = plan.device == C.RL_CPU and CPU_HEADROOM or GPU_HEADROOM
  local memory_gbps = limits.memory_gbps(plan.device)
  if not memory_gbps then
    return (timing.copy_ratio or 0) > headroom
  end
  return timing.gbps > memory_gbps * headroom
    and timing.gbps > (limits.memory_gbps(plan.device, true) or 0) * headroom
end

---@param timing ropelab.Timing with `gbps`
---@param plan ropelab.TimingPlan
---@param copy_us? number
local function compare_with_copy(timing, plan, copy_us)
  if copy_us then
    timing.copy_us, timing.copy_ratio = copy_us, copy_us / timing.median_us
  else
    warnings.add(timing.warnings, "no_copy")
  end
  if outruns_memory(timing, plan) then
    warnings.add(timing.warnings, "faster_than_memory")
  end
end

---Completes the timings of trials that have just ended.
---@param trials ropelab.Trial[]
---@param plan ropelab.TimingPlan
---@param copy_us_of? fun(mode: string, device_id: integer, bytes: number): number? the copy's time
function review.trials(trials, plan, copy_us_of)
  -- First, while the GPU is still as the trials left it.
  local state = plan.device ~= C.RL_CPU and recent_state(plan.device)
  for _, trial in ipairs(trials) do
    local timing, bytes = trial.timing, trial.candidate.workload.bytes or 0
    if timing then
      timing.floor_us = limits.floor_us(plan.mode, plan.device)
      if state then
        review.gpu(timing.warnings, state)
      end
    end
    if timing and plans.times_work(plan) then
      if timing.median_us < LAUNCH_BOUND_FLOORS * (timing.floor_us or 0) then
        warnings.add(timing.warnings, "launch_bound")
      end
      if bytes > 0 then
        local copy_us = (copy_us_of or limits.copy_us)(plan.mode, plan.device, bytes)
        compare_with_copy(timing, plan, copy_us)
      end
      if (timing.tflops or 0) > 0 then
        roofline(timing, trial.candidate.workload, plan.device)
      end
    end
  end
end

return review
