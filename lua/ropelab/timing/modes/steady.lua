-- steady: calls back to back, over enough copies of the arguments that none is found in cache.
local device = require "ropelab.device"
local native = require "ropelab.native"
local replay = require "ropelab.timing.replay"
local stopwatch = require "ropelab.timing.stopwatch"
local storage = require "ropelab.tensor.storage"
local warnings = require "ropelab.timing.warnings"

local CPU = native.C.RL_CPU

-- The copies cover this many caches. A CPU's cache is larger and its memory slower to fill.
local GPU_CACHES, CPU_CACHES = 6, 3
local MAX_COPIES = 256
-- Small views of a large storage cost far more than they cover.
local MAX_MEMORY_SHARE = 1 / 8
-- A tensor outside the arguments is large past both limits.
local OUTSIDE_BYTES, OUTSIDE_SHARE = 2 ^ 18, 1 / 8
local HOST_BATCH_US = 1000

---@param workload ropelab.Workload
---@return number touched the bytes of the arguments that one call can touch
---@return number stored the bytes that one copy costs
local function footprint(workload)
  local covered, stored = storage.footprint(workload.args)
  return math.min(covered, workload.bytes or covered), stored
end

---A sampler that reads the host clock round a batch of calls.
---@param run function
---@param ring ropelab.Ring
---@return ropelab.Sampler
local function host_sampler(run, ring)
  local calls = 1
  local function issue()
    ring:call(run, calls)
  end
  return {
    prepare = function()
      while stopwatch.time(CPU, issue) < HOST_BATCH_US / 2 do
        calls = calls * 2
      end
    end,
    sample = function()
      return stopwatch.time(CPU, issue) / calls
    end,
  }
end

---@type ropelab.Mode
return {
  copies = function(workload, device_id)
    local touched, stored = footprint(workload)
    if touched == 0 then
      return 1
    end
    local info = device.describe(device.name(device_id))
    local wanted = info.cache_bytes * (device_id == CPU and CPU_CACHES or GPU_CACHES) / touched
    local affordable = math.floor(info.memory_bytes * MAX_MEMORY_SHARE / stored)
    return math.max(1, math.min(math.ceil(wanted), affordable, MAX_COPIES))
  end,

  review = function(trial, device_id)
    local touched = footprint(trial.candidate.workload)
    local cache_bytes = device.describe(device.name(device_id)).cache_bytes
    if touched > 0 and touched * #trial.ring.copies < 2 * cache_bytes then
      warnings.add(trial.warnings, "cached")
    end
    if trial.outside_bytes > math.max(OUTSIDE_BYTES, touched * OUTSIDE_SHARE) then
      warnings.add(trial.warnings, "outside_args")
    end
  end,

  sampler = function(run, ring, device_id)
    return device_id == CPU and host_sampler(run, ring) or replay.sampler(run, ring, device_id)
  end,
}
