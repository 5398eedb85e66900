-- Runs an implementation once, on copies of the arguments, and judges what it did.
local compare = require("ropelab.verdict").compare
local finally = require "ropelab.timing.finally"
local guard = require "ropelab.sweep.guard"
local native = require "ropelab.native"
local storage = require "ropelab.tensor.storage"
local validate = require "ropelab.validate"

local verify = {}

---@class ropelab.Finding
---@field ok boolean
---@field reason? string
---@field cause? string
---@field max_abs? number

local NAN = 0 / 0
local IDENTICAL = { atol = 0, rtol = 0, equal_nan = true }
-- Integers have no NaN, so they get a value that no likely answer has.
local INTEGER_POISON = { i32 = -0x5A5A5A5A, i64 = -0x5A5A5A5A5A5A }

---@param job ropelab.Job
---@param args any[]
local function poison_outputs(job, args)
  for index, role in pairs(job.roles) do
    for _, tensor in ipairs(role == "outputs" and storage.tensors { args[index] } or {}) do
      tensor:fill(INTEGER_POISON[tensor.dtype] or NAN)
    end
  end
end

---@param job ropelab.Job
---@param after any[]
---@return integer? # the first input that changed
local function changed_input(job, after)
  for index, before in ipairs(job.workload.args) do
    local now = storage.tensors { after[index] }
    for i, tensor in ipairs(job.roles[index] and {} or storage.tensors { before }) do
      if tensor:numel() > 0 and not compare(now[i], tensor, IDENTICAL).ok then
        return index
      end
    end
  end
end

---@param verdict any what the case's check returned
---@param reason any
---@return ropelab.Finding
local function read_verdict(verdict, reason)
  if type(verdict) == "boolean" then
    verdict = { ok = verdict, reason = reason }
  elseif type(verdict) ~= "table" or type(verdict.ok) ~= "boolean" then
    validate.fail("sweep case", "the result of check", "a verdict, true or false", verdict)
  end
  local finding = { ok = verdict.ok, max_abs = verdict.max_abs }
  if not verdict.ok then
    finding.cause = verdict.cause
    finding.reason = tostring(getmetatable(verdict) and verdict or verdict.reason or "check failed")
  end
  return finding
end

---@param job ropelab.Job
---@param impl ropelab.Entry
---@return ropelab.Finding
local function judge(job, impl)
  local before = job.workload.args
  local after = storage.replicate(before)
  return finally(function()
    poison_outputs(job, after)
    impl.value(unpack(after))
    native.check(native.C.rl_sync())
    local changed = changed_input(job, after)
    if changed then
      local reason = "it changed argument %d, which is in neither outputs nor inouts"
      return { ok = false, reason = reason:format(changed) }
    end
    return job.check and read_verdict(job.check(before, after, impl.name)) or { ok = true }
  end, function()
    storage.free(after)
  end)
end

---Without a check in the case, only the inputs are verified. This is an implementation's first
---call, and it runs alone, so a crash here is put down to it and spares the others.
---@param job ropelab.Job
---@param impl ropelab.Entry
---@return ropelab.Finding
function verify.impl(job, impl)
  return guard.part(impl.name, judge, job, impl)
end

return verify
