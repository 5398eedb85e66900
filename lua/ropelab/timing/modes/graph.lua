-- graph: calls back to back on the same buffers, which stay in cache if they fit.
local replay = require "ropelab.timing.replay"

---@type ropelab.Mode
return {
  timed_in = "graph",
  needs_gpu = true,

  sampler = function(run, ring, plan)
    return replay.sampler(run, ring, plan.device)
  end,
}
