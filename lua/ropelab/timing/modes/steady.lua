-- steady: calls back to back, over enough copies of the arguments that none is found in cache.
local batch = require "ropelab.timing.batch"
local device = require "ropelab.base.device"
local native = require "ropelab.base.native"
local replay = require "ropelab.timing.replay"
local storage = require "ropelab.tensor.storage"
local warnings = require "ropelab.timing.warnings"

local CPU = native.C.RL_CPU

-- The copies cover this many caches. A CPU's cache is larger and its memory slower to fill.
local GPU_CACHES, CPU_CACHES = 6, 3
local MAX_COPIES = 256
-- Copies that cover fewer caches than this may be found there.
local OVERFLOW_CACHES = 2
-- About what it costs to make a copy of small arguments.
local COPY_US = 20
-- Small views of a large storage cost far more than they cover.
local MAX_MEMORY_SHARE = 1 / 8
-- A tensor outside the arguments is large past both limits.
local OUTSIDE_BYTES, OUTSIDE_SHARE = 2 ^ 18, 1 / 8

---@param workload ropelab.Workload
---@return number touched the bytes of the arguments that one call can touch
---@return number stored the bytes that one copy costs
local function footprint(workload)
  local covered, stored = storage.footprint(workload.args)
  return math.min(covered, workload.bytes or covered), stored
end

---@type ropelab.Mode
return {
  timed_in = "graph",
  evicts = true,

  copies = function(workload, plan)
    local touched, stored = footprint(workload)
    if touched == 0 then
      return 1
    end
    local info = device.describe(device.name(plan.device))
    local wanted = info.cache_bytes * (plan.device == CPU and CPU_CACHES or GPU_CACHES) / touched
    if touched * MAX_COPIES < OVERFLOW_CACHES * info.cache_bytes then
      -- No number of copies would be enough, so they are not worth more time than the samples.
      wanted = math.max(2, plan.budget_us / COPY_US)
    end
    local affordable = math.floor(info.memory_bytes * MAX_MEMORY_SHARE / stored)
    return math.max(1, math.min(math.ceil(wanted), affordable, MAX_COPIES))
  end,

  review = function(trial, device_id)
    local touched = footprint(trial.candidate.workload)
    local cache_bytes = device.describe(device.name(device_id)).cache_bytes
    if touched > 0 and touched * #trial.ring.copies < OVERFLOW_CACHES * cache_bytes then
      warnings.add(trial.warnings, "cached")
    end
    if trial.outside_bytes > math.max(OUTSIDE_BYTES, touched * OUTSIDE_SHARE) then
      warnings.add(trial.warnings, "outside_args")
    end
  end,

  sampler = function(run, ring, plan)
    if plan.device == CPU then
      return batch.sampler(run, ring, plan, math.huge)
    end
    return replay.sampler(run, ring, plan.device)
  end,
}
