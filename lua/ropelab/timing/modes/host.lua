-- host: the time that the CPU takes to issue a call, without waiting for a GPU.
local batch = require "ropelab.timing.batch"
local native = require "ropelab.base.native"

-- A longer batch could fill the GPU's launch queue, and the host would then wait for the GPU.
local MAX_GPU_CALLS = 32

---@type ropelab.Mode
return {
  skips_gpu_work = true,

  sampler = function(run, ring, plan)
    local on_cpu = plan.device == native.C.RL_CPU
    return batch.sampler(run, ring, plan, on_cpu and math.huge or MAX_GPU_CALLS)
  end,
}
