-- Samples a function by the host clock round a batch of calls, which hides the cost of the clock.
local native = require "ropelab.base.native"

local C = native.C

local batch = {}

local BATCH_US, BATCH_BUDGET_SHARE = 1000, 0.1

---A sampler that does not wait for a GPU.
---@param run function
---@param ring ropelab.Ring
---@param plan ropelab.TimingPlan
---@param max_calls number in a batch
---@return ropelab.Sampler
function batch.sampler(run, ring, plan, max_calls)
  local calls = 1
  return {
    prepare = function()
      local long_enough_us = math.min(BATCH_US, plan.budget_us * BATCH_BUDGET_SHARE) / 2
      while calls < max_calls do
        local start_us = C.rl_clock_us()
        ring:call(run, calls)
        native.check(C.rl_device_sync(plan.device))
        if C.rl_clock_us() - start_us >= long_enough_us then
          break
        end
        calls = calls * 2
      end
    end,
    sample = function()
      local start_us = C.rl_clock_us()
      ring:call(run, calls)
      return (C.rl_clock_us() - start_us) / calls
    end,
  }
end

return batch
