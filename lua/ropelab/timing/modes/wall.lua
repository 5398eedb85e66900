-- wall: the host clock round one call and the wait for the device, as a script would feel it.
local native = require "ropelab.base.native"
local stopwatch = require "ropelab.timing.stopwatch"
local warnings = require "ropelab.timing.warnings"

local C = native.C

---@type ropelab.Mode
return {
  sampler = function(run, ring, plan)
    local host_lead = 0 -- samples that were mostly issuing, less those that were mostly waiting

    ---@return number issue_us
    ---@return number total_us
    local function call_and_wait()
      local start_us = C.rl_clock_us()
      ring:call(run, 1)
      local issued_us = C.rl_clock_us()
      native.check(C.rl_device_sync(plan.device))
      return issued_us - start_us, C.rl_clock_us() - start_us
    end

    return {
      sample = function()
        call_and_wait() -- so that the cache does not depend on which candidate ran before
        local issue_us, total_us = call_and_wait()
        host_lead = host_lead + (issue_us > total_us / 2 and 1 or -1)
        return total_us
      end,
      conclude = function(doubts)
        if
          host_lead > 0
          and plan.device ~= C.RL_CPU
          and not stopwatch.launches_block(plan.device)
        then
          warnings.add(doubts, "host_bound")
        end
      end,
    }
  end,
}
