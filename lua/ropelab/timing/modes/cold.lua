-- cold: one call, after the last-level cache has been overwritten.
local native = require "ropelab.base.native"
local stopwatch = require "ropelab.timing.stopwatch"

---@type ropelab.Mode
return {
  timed_in = "stream",
  evicts = true,

  sampler = function(run, ring, plan)
    local function issue()
      ring:call(run, 1)
    end
    return {
      sample = function(doubts)
        native.check(native.C.rl_cache_flush(plan.device))
        return stopwatch.time(plan.device, issue, doubts)
      end,
    }
  end,
}
