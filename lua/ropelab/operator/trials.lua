-- Makes a conformance case's calls under the guard, and turns what goes wrong into a failure.
local device = require "ropelab.base.device"
local guard = require "ropelab.check.guard"

---@class ropelab.ConformFailure
---@field check "values"|"input"|"guard"|"adjoint"|"error" the one that failed
---@field step string the call that failed it
---@field detail? string
---@field verdict? ropelab.Verdict for wrong values
---@field explain? fun(): table gives that verdict with a cause

---@class ropelab.Outcome
---@field count integer elements compared
---@field max_abs number
---@field max_ulp number
---@field backward? boolean whether backward ran, for an operator that has one
---@field vacuous? boolean no check could have failed
---@field blank? boolean zeros would have passed, if only because they were right
---@field all_nan? boolean the reference gave an output nothing but NaN
---@field warnings string[] for the verdict of the whole run
---@field sizes? table<string, integer> the case's, by name
---@field unsupported? string
---@field failure? ropelab.ConformFailure

---One call, which is made twice.
---@class ropelab.GuardedTrial: ropelab.Contract
---@field step string names it in a failure
---@field run function of `args`
---@field check fun(after: any[], round: 1|2): any, function? a verdict, and how to explain it
---@field refill fun() gives `args` other contents

---@class ropelab.TrialSession
---@field outcome ropelab.Outcome
---@field step string what is under way
local Session = {}
Session.__index = Session

local trials = {}

local Failure = {}
local CHECKS = { changed_input = "input", stray_write = "guard" }
local AGAIN = ", called again on the same tensors with new contents"

---Ends the case.
---@param failure table a failure without its step
function Session:fail(failure)
  error(setmetatable(failure, Failure))
end

---@param trial ropelab.GuardedTrial
function Session:try(trial)
  local outcome, explain = self.outcome, nil
  self.step = trial.step
  local found
  guard.with(trial, function(copies)
    found = copies:twice(trial.run, function(round)
      local verdict
      verdict, explain = trial.check(copies.args, round)
      outcome.count = outcome.count + verdict.count
      outcome.max_abs = math.max(outcome.max_abs, verdict.max_abs)
      outcome.max_ulp = math.max(outcome.max_ulp, verdict.max_ulp)
      outcome.vacuous = outcome.vacuous ~= false and verdict.vacuous == true
      return verdict
    end, function()
      self.step = trial.step .. AGAIN
      trial.refill()
    end)
  end)
  if CHECKS[found.cause] then
    local place = found.offset and (", at offset %d from its first element"):format(found.offset)
    self:fail { check = CHECKS[found.cause], detail = found.reason .. (place or "") }
  elseif not found.ok then
    local explanation
    local function explain_once()
      explanation = explanation or assert(explain)()
      return explanation
    end
    self:fail { check = "values", verdict = found, explain = explain and explain_once }
  end
end

---@param subject ropelab.ConformSubject
---@param scene any
---@return ropelab.Outcome
function trials.run(subject, scene)
  local outcome = { count = 0, max_abs = 0, max_ulp = 0, warnings = {} }
  local session = setmetatable({ outcome = outcome, step = "supports" }, Session)
  ---@type boolean, any
  local ok, failure = pcall(subject.suite.exercise, scene, subject, session)
  if failure == "interrupted" then -- by Ctrl-C in the REPL
    error(failure, 0)
  elseif not ok then
    if getmetatable(failure) ~= Failure then
      failure = { check = "error", detail = tostring(failure) }
      pcall(device.sync) -- so that what it left running is not put down to the next case
    end
    failure.step = session.step
    outcome.failure = failure
  end
  return outcome
end

return trials
