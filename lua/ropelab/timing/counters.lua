-- What the hardware saw of a function, from calls that follow its timed samples.
local attempt = require "ropelab.base.attempt"
local create = require "ropelab.tensor.create"
local cupti = require "ropelab.timing.cupti"
local device = require "ropelab.base.device"
local native = require "ropelab.base.native"
local number = require "ropelab.base.number"
local profiler = require "ropelab.timing.profiler"
local storage = require "ropelab.tensor.storage"
local warnings = require "ropelab.timing.warnings"

local counters = {}

---@class ropelab.Counters
---@field dram_bytes? number that one call read from the GPU's memory and wrote to it
---@field dram_ratio? number that over `bytes`, the fewest possible
---@field load_sectors? number of 32 bytes, for each of a warp's global loads; nil without any
---@field store_sectors? number likewise
---@field l2_hit_rate? number from 0 to 1
---@field occupancy? number from 0 to 1: the warps that a busy multiprocessor held, on average

counters.METRICS = {
  "dram__bytes.sum",
  "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
  "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
  "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
  "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
  "lts__t_sector_hit_rate.pct",
  "sm__warps_active.avg.pct_of_peak_sustained_active",
}

local EVICTED_CACHES = 2

---@param dividend number
---@param divisor number
---@return number? # nil unless it is finite
local function ratio(dividend, divisor)
  return dividend / divisor * 0 == 0 and dividend / divisor or nil
end

---Empties the cache by reading. The timer's flush writes, and the write-back would be counted.
---@param device_id integer
local function evict(device_id)
  local info = device.describe(device.name(device_id))
  local shape = { EVICTED_CACHES * info.cache_bytes / 4 }
  local has_room, filler = attempt(create.zeros, shape, { dtype = "f32", device = info.device })
  if has_room then
    filler:max()
    storage.free { filler }
  else
    native.check(native.C.rl_cache_flush(device_id))
  end
end

---Gives the trial its `counters`, or else a warning that says why not.
---@param trial ropelab.Trial
---@param plan ropelab.TimingPlan
function counters.gather(trial, plan)
  local calls = #trial.ring.copies
  local function work()
    trial.ring:call(trial.candidate.run, calls)
    native.check(native.C.rl_device_sync(plan.device))
  end
  local function prepare()
    if plan.mode == "cold" then
      evict(plan.device)
      native.check(native.C.rl_device_sync(plan.device))
    else
      work()
    end
  end
  local library, why_not = cupti.for_device(plan.device)
  local values
  if library then
    values, why_not = profiler.read(library, plan.device, counters.METRICS, prepare, work)
  end
  if not values then
    warnings.add(trial.warnings, "no_counters", why_not)
    return
  end
  local dram, loaded, loads, stored, stores, hit_percent, warps_percent = unpack(values)
  trial.counters = {
    dram_bytes = ratio(dram, calls),
    dram_ratio = ratio(dram, calls * (trial.candidate.workload.bytes or 0)),
    load_sectors = ratio(loaded, loads),
    store_sectors = ratio(stored, stores),
    l2_hit_rate = ratio(hit_percent, 100),
    occupancy = ratio(warps_percent, 100),
  }
end

-- stylua: ignore
local PHRASES = {
  { "dram_bytes", "DRAM %s MB", 1e-6 }, { "dram_ratio", "%sx the least", 1 },
  { "load_sectors", "%s sectors a load", 1 }, { "store_sectors", "%s sectors a store", 1 },
  { "l2_hit_rate", "L2 hits %s%%", 100 }, { "occupancy", "occupancy %s%%", 100 },
}

---@param counted ropelab.Counters
---@return string? # nil if nothing was counted
function counters.describe(counted)
  local parts = {}
  for _, phrase in ipairs(PHRASES) do
    local name, template, scale = unpack(phrase)
    parts[#parts + 1] = counted[name] and template:format(number.significant(scale * counted[name]))
  end
  return parts[1] and table.concat(parts, ", ")
end

return counters
