-- A timing: the samples of one function and what follows from them.
local counters = require "ropelab.timing.counters"
local device = require "ropelab.base.device"
local number = require "ropelab.base.number"
local plans = require "ropelab.timing.plan"
local stats = require "ropelab.timing.stats"
local tables = require "ropelab.base.tables"
local validate = require "ropelab.base.validate"
local warnings = require "ropelab.timing.warnings"

local result = {}

local NOISY_UNCERTAINTY, NOISY_SPREAD = 0.05, 0.25

---@class ropelab.Timing: ropelab.Counters, ropelab.Roofline
---@field mode string
---@field device string
---@field samples number[] microseconds a call, in the order measured
---@field median_us number
---@field low_us number the lower end of the median's 95% confidence interval
---@field high_us number its upper end
---@field mean_us number
---@field min_us number
---@field noise number the samples' interquartile range over their median
---@field gbps? number 10^9 bytes a second, if `bytes` was given
---@field tflops? number 10^12 operations a second, if `flops` was given
---@field floor_us? number what this mode reads for an empty kernel
---@field copy_us? number what it reads for a copy that moves `bytes`
---@field copy_ratio? number `copy_us` over `median_us`: 1 is the speed of a copy
---@field warnings string[] each is "name: explanation"
local Timing = { __name = "timing" }
Timing.__index = Timing

---The time in microseconds that a share `q` of the samples stay under.
---@param q number from 0 to 1
---@return number
function Timing:quantile(q)
  if getmetatable(self) ~= Timing then
    validate.fail("quantile", "self", "a timing (call it with a colon)", self)
  end
  if type(q) ~= "number" or not (q >= 0 and q <= 1) then
    validate.fail("quantile", "q", "a number from 0 to 1", q)
  end
  return stats.quantile(stats.sorted(self.samples), q)
end

---@return string
function Timing:__tostring()
  local show = number.significant
  local interval = ("[%s, %s]"):format(show(self.low_us), show(self.high_us))
  local text = ("%s us %s%s%s (%s on %s, %d samples)"):format(
    show(self.median_us),
    interval,
    self.gbps and (", %s GB/s"):format(show(self.gbps)) or "",
    self.tflops and (", %s TFLOP/s"):format(show(self.tflops)) or "",
    self.mode,
    self.device,
    #self.samples
  )
  if self.floor_us then
    text = ("%s\n  floor %s us"):format(text, show(self.floor_us))
      .. (self.copy_us and (", same-size copy %s us"):format(show(self.copy_us)) or "")
  end
  return table.concat({ text, unpack(result.remarks(self)) }, "\n  ")
end

---@param timing ropelab.Timing
---@return string[] # lines on its roofline, its counters and its warnings
function result.remarks(timing)
  local lines = {}
  if timing.roof_ratio then
    local show, template = number.significant, "%.1f%% of the %s roof: %s TFLOP/s (%s)"
    lines[1] = template:format(
      100 * timing.roof_ratio,
      timing.bound,
      show(timing.peak_tflops),
      timing.peak_kind
    )
    if timing.intensity then
      local memory = ", %s GB/s, at %s FLOP/byte"
      lines[1] = lines[1] .. memory:format(show(timing.peak_gbps), show(timing.intensity))
    end
  end
  lines[#lines + 1] = counters.describe(timing)
  return table.move(timing.warnings, 1, #timing.warnings, #lines + 1, lines)
end

---@param trial ropelab.Trial with at least one sample
---@param plan ropelab.TimingPlan
---@return ropelab.Timing
function result.new(trial, plan)
  local workload, sorted = trial.candidate.workload, stats.sorted(trial.samples)
  local median_us = stats.quantile(sorted, 0.5)
  local low_us, high_us = stats.median_interval(sorted)
  if stats.uncertainty(sorted) > NOISY_UNCERTAINTY or stats.noise(sorted) > NOISY_SPREAD then
    warnings.add(trial.warnings, "noisy")
  end
  local has_rates = plans.times_work(plan)
  local timing = {
    mode = plan.mode,
    device = device.name(plan.device),
    samples = trial.samples,
    median_us = median_us,
    low_us = low_us,
    high_us = high_us,
    mean_us = stats.mean(sorted),
    min_us = sorted[1],
    noise = stats.noise(sorted),
    gbps = has_rates and workload.bytes and workload.bytes / median_us / 1e3 or nil,
    tflops = has_rates and workload.flops and workload.flops / median_us / 1e6 or nil,
    warnings = trial.warnings,
  }
  return setmetatable(tables.merge(timing, trial.counters or {}), Timing)
end

return result
