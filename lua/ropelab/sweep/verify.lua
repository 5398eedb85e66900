-- Runs an implementation on guarded copies of the arguments, and judges what it did.
local guard = require "ropelab.sweep.guard"
local guarded = require "ropelab.guarded"
local validate = require "ropelab.validate"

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

---Makes one call and checks its result. Without a check in the case, only its writes are verified.
---@param job ropelab.Job
---@param impl ropelab.Entry
---@param copies ropelab.Guarded
---@return any # a finding
local function judge(job, impl, copies)
  return copies:call(impl.value)
    or job.check and read_verdict(job.check(job.workload.args, copies.args, impl.name))
    or { ok = true }
end

---Runs alone, so that a crash is put down to this implementation and spares the others.
---@param job ropelab.Job
---@param impl ropelab.Entry
---@param body fun(copies: ropelab.Guarded): any
---@return ropelab.Finding
local function alone(job, impl, body)
  local contract = { args = job.workload.args, roles = job.roles, constants = job.constants }
  return guard.part(impl.name, guarded.with, contract, body)
end

---The check before timing. Timed calls have no guards, and a first call often takes a path of its
---own, so a second call must keep within its outputs too.
---@param job ropelab.Job
---@param impl ropelab.Entry
---@return ropelab.Finding
function verify.impl(job, impl)
  return alone(job, impl, function(copies)
    local finding = judge(job, impl, copies)
    return finding.ok and copies:call(impl.value) or finding
  end)
end

---The check after timing. The judged call finds new contents at addresses that the implementation
---has just seen, so an answer that it remembers is wrong.
---@param job ropelab.Job
---@param impl ropelab.Entry
---@param seed integer for `refill`; one that it has not been given before
---@return ropelab.Finding
function verify.again(job, impl, seed)
  local finding = alone(job, impl, function(copies)
    local damage = copies:call(impl.value)
    if job.refill and not damage then
      job.refill(job.workload.args, seed)
    end
    return damage or judge(job, impl, copies)
  end)
  if not finding.ok then
    finding.reason = "right at first, but not after timing: " .. finding.reason
  end
  return finding
end

return verify
