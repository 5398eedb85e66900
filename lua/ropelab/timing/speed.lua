-- Notices when a device is not at its usual speed. After a large free, for one, the driver clears
-- the memory in the background, and every kernel that moves bytes is slower meanwhile.
local attempt = require "ropelab.base.attempt"
local create = require "ropelab.tensor.create"
local device = require "ropelab.base.device"
local native = require "ropelab.base.native"
local stats = require "ropelab.timing.stats"
local stopwatch = require "ropelab.timing.stopwatch"
local storage = require "ropelab.tensor.storage"

local C = native.C

local speed = {}

-- A probe that takes this much longer than the fastest so far finds the device slow.
local SLOW = 1.04
-- Well under the 430 GB a second that the driver clears on an H100.
local CLEARED_BYTES_PER_US = 3e5
local PROBE_CACHES, READINGS, MIN_DRIFT_SAMPLES = 3, 3, 18
local GPU_DRIFT, CPU_DRIFT = 1.05, 1.2

---Watches one device through a probe: a fixed piece of work, whose time says how fast it is.
---@class ropelab.SpeedWatch
---@field probe fun(): number? nil where it cannot run
---@field clock fun(): number
---@field patience_us number how long a disturbance is waited for
---@field private fastest_us? number
---@field private endured_us? number a slowness that outlasted it, and is not waited for again
local Watch = {}
Watch.__index = Watch

---@param probe fun(): number? nil where it cannot run
---@param clock fun(): number
---@param patience_us number
---@return ropelab.SpeedWatch
function speed.new_watch(probe, clock, patience_us)
  return setmetatable({ probe = probe, clock = clock, patience_us = patience_us }, Watch)
end

---@return boolean # whether the device is at its full speed now
---@return number? probe_us
function Watch:look()
  local probe_us = self.probe()
  if not probe_us then
    return true
  end
  self.fastest_us = math.min(self.fastest_us or probe_us, probe_us)
  return probe_us <= SLOW * self.fastest_us, probe_us
end

---Waits a disturbance out. The first time, full speed is not yet known, so it waits as long as one
---could last.
---@return boolean # whether the device is at its full speed
function Watch:settle()
  local deadline_us, is_first = self.clock() + self.patience_us, not self.fastest_us
  while true do
    local is_fast, probe_us = self:look()
    local is_late = self.clock() > deadline_us
    if not probe_us or is_fast and (is_late or not is_first) then
      self.endured_us = nil
      return true
    elseif
      is_late or probe_us <= SLOW * (self.endured_us or 0) and SLOW * probe_us >= self.endured_us
    then
      self.endured_us = probe_us
      return false
    end
  end
end

---Times a copy that the memory limits. Its tensors come from the pool, and go back there.
---@param info ropelab.DeviceInfo
---@param device_id integer
---@return number? # nil if there is no room for it
local function time_copy(info, device_id)
  local shape, options = { 2, PROBE_CACHES * info.cache_bytes / 4 }, { device = info.device }
  local has_room, both = attempt(create.empty, shape, options)
  if not has_room then
    return nil
  end
  local from, to, readings = both:select(1, 1), both:select(1, 2), {}
  local function copy()
    to:copy(from)
  end
  copy() -- so that every reading finds the cache alike
  for i = 1, READINGS do
    readings[i] = stopwatch.time(device_id, copy)
  end
  storage.free { both, from, to }
  return stats.quantile(stats.sorted(readings), 0.5)
end

---@type table<integer, ropelab.SpeedWatch>
local watches = {}

---@param device_id integer
---@return ropelab.SpeedWatch? # nil on a CPU, whose speed no short probe can tell from its noise
function speed.watch(device_id)
  if not watches[device_id] and stopwatch.can_hold(device_id) then
    local info = device.describe(device.name(device_id))
    watches[device_id] = speed.new_watch(function()
      return time_copy(info, device_id)
    end, C.rl_clock_us, info.memory_bytes / CLEARED_BYTES_PER_US)
  end
  return watches[device_id]
end

---Whether the first third of the samples and the last are clearly of different speeds.
---@param samples number[]
---@param device_id integer
---@return boolean
function speed.has_drifted(samples, device_id)
  if #samples < MIN_DRIFT_SAMPLES then
    return false
  end
  local third = math.floor(#samples / 3)
  local early_low, early_high =
    stats.median_interval(stats.sorted(table.move(samples, 1, third, 1, {})))
  local late_low, late_high =
    stats.median_interval(stats.sorted(table.move(samples, #samples - third + 1, #samples, 1, {})))
  local limit = device_id == C.RL_CPU and CPU_DRIFT or GPU_DRIFT
  return early_low > limit * late_high or late_low > limit * early_high
end

return speed
