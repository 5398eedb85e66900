-- warm: one call, on data that the call before it left in cache.
local stopwatch = require "ropelab.timing.stopwatch"

---@type ropelab.Mode
return {
  timed_in = "stream",

  sampler = function(run, ring, plan)
    local function issue()
      ring:call(run, 1)
    end
    return {
      sample = function(doubts)
        issue() -- another candidate may have had the cache since the last sample
        return stopwatch.time(plan.device, issue, doubts)
      end,
    }
  end,
}
