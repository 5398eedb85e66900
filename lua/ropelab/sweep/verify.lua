-- Runs an implementation on guarded copies of the arguments, and judges what it did.
local isolation = require "ropelab.sweep.isolation"
local effort = require "ropelab.sweep.effort"
local guard = require "ropelab.check.guard"
local validate = require "ropelab.base.validate"

local verify = {}

---@class ropelab.Finding
---@field ok boolean
---@field reason? string
---@field cause? string
---@field max_abs? number
---@field vacuous? boolean the check could not have failed

---@param verdict any what the case's check returned
---@param reason any
---@return ropelab.Finding
local function read_verdict(verdict, reason)
  if type(verdict) == "boolean" then
    verdict = { ok = verdict, reason = reason }
  elseif type(verdict) ~= "table" or type(verdict.ok) ~= "boolean" then
    validate.fail("sweep case", "the result of check", "a verdict, true or false", verdict)
  end
  -- They go into the results file, which could not be read back with other types.
  for name, kind in pairs { max_abs = "number", cause = "string" } do
    if verdict[name] ~= nil then
      validate.type("sweep case", name .. " in the result of check", verdict[name], kind)
    end
  end
  local finding = { ok = verdict.ok, max_abs = verdict.max_abs, vacuous = verdict.vacuous == true }
  if not verdict.ok then
    local prints = (getmetatable(verdict) or {}).__tostring
    finding.cause = verdict.cause
    finding.reason = tostring(prints and verdict or verdict.reason or "check failed")
  end
  return finding
end

---Gives `body` guarded copies. It runs alone, so that a crash is put down to this implementation
---and spares the others.
---@param job ropelab.Job
---@param impl ropelab.Entry
---@param body fun(copies: ropelab.Guarded): ropelab.Finding
---@return ropelab.Finding
local function alone(job, impl, body)
  local args = job.workload.args
  local contract = { args = args, roles = job.roles, names = job.names, constants = job.constants }
  return isolation.part(impl.name, guard.with, contract, body)
end

---Judges one of two calls. Without a check in the case, only their writes are verified.
---@param job ropelab.Job
---@param impl ropelab.Entry
---@param copies ropelab.Guarded
---@param judged 1|2
---@return fun(round: 1|2): ropelab.Finding?
local function judge(job, impl, copies, judged)
  return function(round)
    if round == judged then
      return job.check and read_verdict(job.check(job.workload.args, copies.args, impl.name))
        or { ok = true }
    end
  end
end

---The check before timing. Timed calls have no guards, so the second call is guarded too.
---@param job ropelab.Job
---@param impl ropelab.Entry
---@param around? fun(run: function, ...) makes each call
---@return ropelab.Finding
function verify.impl(job, impl, around)
  local run = around and function(...)
    around(impl.value, ...)
  end or impl.value
  return alone(job, impl, function(copies)
    return (copies:twice(run, judge(job, impl, copies, 1)))
  end)
end

---The check after timing, on new contents. It also asks whether the timed calls did the work.
---@param job ropelab.Job
---@param impl ropelab.Entry
---@param seed integer for `refill`; one that it has not been given before
---@param timing? ropelab.Timing
---@return ropelab.Finding
function verify.again(job, impl, seed, timing)
  local run, judged_call = effort.timed(impl.value)
  return alone(job, impl, function(copies)
    local finding = copies:twice(run, judge(job, impl, copies, 2), job.refill and function()
      job.refill(job.workload.args, seed)
    end)
    if not finding.ok then
      finding.reason = "right at first, but not after timing: " .. finding.reason
    elseif timing and effort.is_far_quicker(timing.median_us, judged_call.us) then
      return effort.examine(job, copies, impl.value) or finding
    end
    return finding
  end)
end

return verify
