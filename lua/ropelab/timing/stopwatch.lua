-- One interval of a device's time: gated events on a GPU, the host clock on a CPU.
local ffi = require "ffi"
local finally = require "ropelab.base.finally"
local native = require "ropelab.base.native"
local warnings = require "ropelab.timing.warnings"

local C = native.C

local stopwatch = {}

---Whether CUDA_LAUNCH_BLOCKING makes every launch wait for its kernel.
---@param device_id integer
---@return boolean
function stopwatch.launches_block(device_id)
  return device_id ~= C.RL_CPU and (tonumber(os.getenv "CUDA_LAUNCH_BLOCKING") or 0) ~= 0
end

---Whether a gate can hold the device's stream. Where launches wait, as under a profiler, each gate
---runs to its time-out instead.
---@param device_id integer
---@return boolean
function stopwatch.can_hold(device_id)
  return device_id ~= C.RL_CPU
    and not stopwatch.launches_block(device_id)
    and not C.rl_is_profiled()
end

---Times the work that `issue` gives a device.
---@param device_id integer
---@param issue fun()
---@param doubts? string[] gets a warning if the host's time leaked in
---@return number elapsed_us
function stopwatch.time(device_id, issue, doubts)
  if device_id == C.RL_CPU then
    local start_us = C.rl_clock_us()
    issue()
    return C.rl_clock_us() - start_us
  end
  ---@type any, integer
  local lap, status = ffi.new "rl_lap", 0
  native.check(C.rl_stopwatch_start(device_id))
  -- Only a stop opens the gate.
  finally(issue, function()
    status = C.rl_stopwatch_stop(device_id, lap)
  end)
  native.check(status)
  if doubts and lap.gate_opened_early and not stopwatch.launches_block(device_id) then
    warnings.add(doubts, "host_bound")
  end
  return lap.elapsed_us
end

return stopwatch
