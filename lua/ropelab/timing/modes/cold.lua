-- cold: one call, after the last-level cache has been overwritten.
local native = require "ropelab.native"
local stopwatch = require "ropelab.timing.stopwatch"

---@type ropelab.Mode
return {
  copies = function()
    return 1
  end,

  sampler = function(run, ring, device_id)
    local function issue()
      ring:call(run, 1)
    end
    return {
      sample = function(doubts)
        native.check(native.C.rl_cache_flush(device_id))
        return stopwatch.time(device_id, issue, doubts)
      end,
    }
  end,
}
