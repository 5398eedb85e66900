-- Runs an implementation on guarded copies of the arguments, and judges what it did.
local isolation = require "ropelab.sweep.isolation"
local guard = require "ropelab.check.guard"
local validate = require "ropelab.base.validate"

local verify = {}

---@class ropelab.Finding
---@field ok boolean
---@field reason? string
---@field cause? string
---@field max_abs? number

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
  local finding = { ok = verdict.ok, max_abs = verdict.max_abs }
  if not verdict.ok then
    local prints = (getmetatable(verdict) or {}).__tostring
    finding.cause = verdict.cause
    finding.reason = tostring(prints and verdict or verdict.reason or "check failed")
  end
  return finding
end

---Two guarded calls, of which one is judged. Without a check in the case, only their writes are.
---They run alone, so that a crash is put down to this implementation and spares the others.
---@param job ropelab.Job
---@param impl ropelab.Entry
---@param judged 1|2
---@param refill? fun()
---@return ropelab.Finding
local function call_twice(job, impl, judged, refill)
  local args = job.workload.args
  local contract = { args = args, roles = job.roles, names = job.names, constants = job.constants }
  return isolation.part(impl.name, guard.with, contract, function(copies)
    return copies:twice(impl.value, function(round)
      if round == judged and job.check then
        return read_verdict(job.check(args, copies.args, impl.name))
      end
    end, refill) or { ok = true }
  end)
end

---The check before timing. Timed calls have no guards, so the second call is guarded too.
---@param job ropelab.Job
---@param impl ropelab.Entry
---@return ropelab.Finding
function verify.impl(job, impl)
  return call_twice(job, impl, 1)
end

---The check after timing, on new contents.
---@param job ropelab.Job
---@param impl ropelab.Entry
---@param seed integer for `refill`; one that it has not been given before
---@return ropelab.Finding
function verify.again(job, impl, seed)
  local finding = call_twice(job, impl, 2, job.refill and function()
    job.refill(job.workload.args, seed)
  end)
  if not finding.ok then
    finding.reason = "right at first, but not after timing: " .. finding.reason
  end
  return finding
end

return verify
