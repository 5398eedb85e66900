-- Refuses a function whose GPU work the stopwatch would miss: it has none, or it is on a stream
-- that is not ordered with the library's.
local errors = require "ropelab.base.errors"
local attempt = require "ropelab.base.attempt"
local native = require "ropelab.base.native"
local replay = require "ropelab.timing.replay"
local stopwatch = require "ropelab.timing.stopwatch"

local C = native.C

local coverage = {}

-- Each finding must hold this many times, so that a hiccup of the host cannot raise an error.
local TRIES = 5
-- Work that the timer misses counts past both limits.
local MISSED_US, MISSED_SHARE = 25, 0.25
-- Well within the gate's time-out.
local MAX_HOLD_US = 100000

---@param device_id integer
---@return number
local function time_sync(device_id)
  local start_us = C.rl_clock_us()
  native.check(C.rl_device_sync(device_id))
  return C.rl_clock_us() - start_us
end

---@param device_id integer
---@param issue fun()
---@return number
local function least_time(device_id, issue)
  local least_us = math.huge
  for _ = 1, TRIES do
    least_us = math.min(least_us, stopwatch.time(device_id, issue))
  end
  return least_us
end

---The time only raises the suspicion. A capture decides, and where it fails there was work that
---cannot be captured, such as a launch on the default stream.
---@param device_id integer
---@param issue fun()
---@return boolean
local function gives_no_work(device_id, issue)
  local empty_kernel_us = least_time(device_id, function()
    native.check(C.rl_device_spin(device_id, 0))
  end)
  local nothing_us = least_time(device_id, function() end)
  if least_time(device_id, issue) > (empty_kernel_us + nothing_us) / 2 then
    return false
  end
  local is_captured, nodes = attempt(replay.count_nodes, device_id, issue)
  return is_captured and nodes == 0
end

---A capture runs nothing, so what keeps the device busy after one has escaped it.
---@param device_id integer
---@param issue fun()
---@return number missed_us
---@return number seen_us
local function miss_in_graph(device_id, issue)
  replay.discard(device_id, issue)
  return time_sync(device_id) - time_sync(device_id), 0
end

---Other streams pass the gate. So with the gate held until they are done, the stopwatch sees only
---the library's stream, while a wait for the device sees all.
---@param device_id integer
---@param issue fun()
---@return number missed_us
---@return number seen_us
local function miss_in_stream(device_id, issue)
  issue()
  local wait_us = time_sync(device_id) - time_sync(device_id)
  if wait_us < MISSED_US and gives_no_work(device_id, issue) then
    errors.raise(replay.NO_WORK)
  end
  local seen_us = stopwatch.time(device_id, function()
    issue()
    native.check(C.rl_device_spin(C.RL_CPU, math.max(0, math.min(wait_us, MAX_HOLD_US))))
  end)
  native.check(C.rl_device_sync(device_id))
  return wait_us - seen_us, seen_us
end

---Call it after the function's first call, with the device idle.
---@param device_id integer
---@param issue fun() makes one call
---@param timed_in "graph"|"stream"
function coverage.require(device_id, issue, timed_in)
  if not stopwatch.can_hold(device_id) then
    return
  end
  local missed_us, seen_us
  for _ = 1, TRIES do
    missed_us, seen_us = (timed_in == "graph" and miss_in_graph or miss_in_stream)(device_id, issue)
    if missed_us < math.max(MISSED_US, MISSED_SHARE * seen_us) then
      return
    end
  end
  local template = "the timed function leaves %.0f us of work on a stream that is not timed; "
    .. 'launch it on rl.stream(), make that stream wait for it, or use mode "wall"'
  errors.raise(template, missed_us)
end

return coverage
