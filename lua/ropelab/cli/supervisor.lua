-- Runs a script in a second process, and again in a new one each time a sweep's point kills it.
-- This process never touches CUDA or OpenMP, neither of which survives a fork.
local errors = require "ropelab.base.errors"
local host = require "ropelab.host"
local journal = require "ropelab.sweep.journal"
local native = require "ropelab.base.native"
local out = require "ropelab.results.out"
local params = require "ropelab.base.params"
local progress = require "ropelab.sweep.progress"
local settings = require "ropelab.base.settings"
local status = require "ropelab.base.status"

local supervisor = {}

-- Sweeps in another order may fail anew before an old failure is reached, but not this often.
local MOST_ASTRAY = 100

---Debuggers and profilers follow the process that they started, so they get just the one.
---@return boolean
function supervisor.is_wanted()
  local value = os.getenv "ROPELAB_SUPERVISE" or ""
  if value ~= "" and value ~= "0" and value ~= "1" then
    status.stop(status.USAGE, 'ROPELAB_SUPERVISE must be 0 or 1, got "%s"', value)
  end
  return value == "1" or value == "" and not native.C.rl_is_profiled()
end

---@param history ropelab.History with an attempt
---@param ending string
---@param detail any
local function record_failure(history, ending, detail)
  local attempt = history.attempt --[[@as ropelab.Attempt]]
  local reason = history.fault
    or ending == "timeout" and ("the point passed --timeout of %g s"):format(settings.timeout_s)
    or ending == "signal" and "the process was killed by " .. detail
    or "the process exited with status " .. detail
  if not attempt.part and (attempt.parts[2] or attempt.parts[1]) ~= attempt.parts[1] then
    reason = reason .. ", while the implementations were timed together"
  end
  journal.add("failed", attempt.unit, {
    status = ending == "timeout" and "timeout" or "crashed",
    reason = reason,
    part = attempt.part,
    parts = not attempt.part and attempt.parts or {},
  })

  local number, point = journal.numbers(attempt.unit)
  local sweep = history.sweeps[number]
  local place = (attempt.part and attempt.part .. " at " or "") .. params.label(sweep.points[point])
  progress.clear()
  errors.warn('sweep "%s", %s: %s; going on in a new process', sweep.name, place, reason)
end

---Returns twice, as `fork` does. Each restart follows a newly recorded failure, which is never
---tried again, so restarts come to an end.
---@return integer? # nil in the process that must run the script; else its exit status
function supervisor.run()
  settings.supervised = true
  while not host.start_worker(settings.timeout_s) do
    local ending, detail = host.await_worker()
    local history = journal.read(journal.past)
    if ending == "interrupted" then
      return status.INTERRUPTED
    elseif ending == "detached" then
      return detail --[[@as integer]]
    elseif history.astray >= MOST_ASTRAY then
      local message = "the script has made other sweeps after each of %d restarts; the loops "
        .. "around a sweep must run over the same values every time"
      status.stop(status.FAILED, message, MOST_ASTRAY)
    elseif history.attempt then
      record_failure(history, ending, detail)
    elseif ending ~= "exit" then
      progress.clear()
      local template = "the script was killed by %s outside any point of a sweep"
      status.stop(status.FAILED, template, detail)
    elseif next(history.targets) then
      local message = "after the restart, the script ended before it reached the point that failed"
      status.stop(status.FAILED, message)
    else
      return detail --[[@as integer]]
    end
    journal.read(journal.past)
    out.guard()
    settings.restarted = true
  end
  host.mute(settings.restarted)
end

---Ends supervision from within the worker: what is typed at a prompt cannot be run again.
function supervisor.dismiss()
  settings.supervised = false
  host.mute(false)
  host.detach()
end

return supervisor
