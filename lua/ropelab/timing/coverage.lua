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
-- The wait for other streams counts past both limits.
local LEFTOVER_US, LEFTOVER_SHARE = 25, 0.05
-- No GPU reads as much for an empty pair of events.
local SURELY_WORK_US = 20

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

---Call it after the function's first call.
---@param device_id integer
---@param issue fun() makes one call
function coverage.require(device_id, issue)
  if not stopwatch.can_hold(device_id) then
    return
  end
  local seen_us, left_us
  for _ = 1, TRIES do
    seen_us = stopwatch.time(device_id, issue)
    left_us = time_sync(device_id) - time_sync(device_id)
    if left_us < math.max(LEFTOVER_US, LEFTOVER_SHARE * seen_us) then
      if seen_us < SURELY_WORK_US and gives_no_work(device_id, issue) then
        errors.raise(replay.NO_WORK)
      end
      return
    end
  end
  local template = "the timed function leaves %.0f us of work on a stream that is not timed; "
    .. 'launch it on rl.stream(), make that stream wait for it, or use mode "wall"'
  errors.raise(template, left_us)
end

return coverage
