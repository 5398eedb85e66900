-- The conformance suite of any operator: fixed cases, then drawn ones, and shrinking a failure.
local Tally = require "ropelab.operator.tally"
local attempt = require "ropelab.base.attempt"
local device = require "ropelab.base.device"
local errors = require "ropelab.base.errors"
local literal = require "ropelab.operator.literal"
local memory = require "ropelab.base.memory"
local native = require "ropelab.base.native"
local report = require "ropelab.operator.conformance_report"
local shrink = require "ropelab.operator.shrink"
local trials = require "ropelab.operator.trials"
local validate = require "ropelab.base.validate"

---@class ropelab.ConformOptions
---@field device? string
---@field cases? integer how many random cases follow the fixed ones; 200 by default
---@field seed? integer of the first random case; 1 by default
---@field config? any given to every call
---@field case? table runs only this case, as a failure printed it

---What is under test.
---@class ropelab.ConformSubject
---@field suite ropelab.Suite
---@field impl ropelab.Impl
---@field device string
---@field config any

---What an operator brings. A case is plain data, and a scene is that case made real on a device.
---@class ropelab.Suite
---@field where string the public function, as a script would call it
---@field registry ropelab.Registry
---@field trivial? string what passes a vacuous case; "zeros" by default
---@field vacuous_share? number of its cases may be vacuous by design, and draw no warning
---@field has_sizes? boolean its outcomes give their sizes, for the verdict to report
---@field fixed fun(device: string, impl: ropelab.Impl): table[] the simplest first. A case's
---function `instead` gives others to run if it is too large.
---@field draw fun(seed: integer, device: string, impl: ropelab.Impl): table?
---@field read fun(where: string, given: any): table fills a user's case in
---@field brief fun(case: any): table the reverse
---@field simplify fun(shrinker: ropelab.Shrinker)
---@field stage fun(case: any, subject: ropelab.ConformSubject, is_own: boolean): any gives the
---scene, and raises if the case is invalid. It may give nil for one of its own that is too large.
---@field exercise fun(scene: any, subject: ropelab.ConformSubject, session: ropelab.TrialSession)

local OPTIONS = validate.set { "device", "cases", "seed", "config", "case" }
local RANDOM_CASES = 200
local FIT_TOLERANCE = 1e-3
local MOST_EXPLAINED = 40 -- each may take a second, where no cause fits

---@param subject ropelab.ConformSubject
---@return boolean # whether its GPU can run nothing more
local function has_faulted(subject)
  return native.faulted and subject.device ~= "cpu"
end

---A tiny case fits many stories, so it must still tell the one that the first failure told.
---@param first table
---@param later table
---@return boolean
local function explains_alike(first, later)
  local value = first.value
  if later.cause ~= first.cause then
    return false
  elseif type(value) == "number" and type(later.value) == "number" and value % 1 ~= 0 then
    return math.abs(later.value - value) <= FIT_TOLERANCE * math.abs(value)
  end
  return later.value == value
end

---Shrinks a case while it fails the same check and, if one is given, with the same explanation.
---@param subject ropelab.ConformSubject
---@param case table
---@param failure ropelab.ConformFailure
---@param explanation? table
---@return table
---@return ropelab.ConformFailure
local function shrink_alike(subject, case, failure, explanation)
  local explained = 0
  local smallest = shrink(case, subject.suite.simplify, function(candidate)
    if has_faulted(subject) or explained == MOST_EXPLAINED then
      return false
    end
    local is_valid, scene = attempt(subject.suite.stage, candidate, subject, false)
    local found = is_valid and trials.run(subject, scene).failure
    if not found then
      return false
    end
    explained = explained + (explanation and 1 or 0)
    -- A fault ends the search, and is the more urgent news.
    local is_kept = has_faulted(subject)
      or found.check == failure.check
        and (not explanation or explains_alike(explanation, found.explain()))
    failure = is_kept and found or failure
    return is_kept
  end)
  return smallest, failure
end

---Explaining costs far more than checking, so each step is explained only if the end tells another
---story.
---@param subject ropelab.ConformSubject
---@param case table
---@param failure ropelab.ConformFailure
---@return table
---@return ropelab.ConformFailure
local function minimise(subject, case, failure)
  local explanation = failure.explain and failure.explain()
  local smallest, last = shrink_alike(subject, case, failure)
  if not explanation or has_faulted(subject) or explains_alike(explanation, last.explain()) then
    return smallest, last
  end
  return shrink_alike(subject, case, failure, explanation)
end

---One line of Lua that runs this case alone.
---@param subject ropelab.ConformSubject
---@param case table
---@return string
local function reproduction(subject, case)
  local config = subject.config ~= nil
    and ", config = " .. (literal.source(subject.config) or "config")
  return ("%s(%s, { device = %q%s, case = %s })"):format(
    subject.suite.where,
    literal.source(subject.impl.name),
    subject.device,
    config or "",
    literal.source(subject.suite.brief(case))
  )
end

---@param result ropelab.Conformance
---@param subject ropelab.ConformSubject
---@param case table
---@param failure ropelab.ConformFailure
local function record_failure(result, subject, case, failure)
  result.case, result.check, result.reproduce = case, failure.check, reproduction(subject, case)
  result.explanation = failure.explain and failure.explain()
  local verdict = result.explanation or failure.verdict
  result.reason = failure.step .. ": " .. tostring(verdict or failure.detail)
  for _, field in ipairs { "cause", "value", "mismatches", "worst", "max_abs", "max_ulp" } do
    result[field] = verdict and verdict[field] or result[field]
  end
end

---Runs one of the suite's own cases, or those that stand in for it if it is too large.
---@param tally ropelab.Tally
---@param subject ropelab.ConformSubject
---@param case table
---@return boolean # false after a failure
local function run_case(tally, subject, case)
  local result, instead = tally.result, case.instead
  case.instead = nil -- what is shrunk and reported is plain data
  local scene = subject.suite.stage(case, subject, true)
  if not scene then
    result.too_large = result.too_large and result.too_large + 1
    for _, smaller in ipairs(instead and instead() or {}) do
      if not run_case(tally, subject, smaller) then
        return false
      end
    end
    return true
  end
  local outcome = trials.run(subject, scene)
  tally:add(outcome)
  if outcome.failure then
    record_failure(result, subject, minimise(subject, case, outcome.failure))
  end
  return not outcome.failure
end

---@param tally ropelab.Tally
---@param subject ropelab.ConformSubject
---@param options ropelab.ConformOptions
local function run_suite(tally, subject, options)
  local suite = subject.suite
  local count = options.cases == nil and RANDOM_CASES or options.cases
  validate.integer(suite.where, "cases", count, 0)
  local first = validate.integer(suite.where, "seed", options.seed == nil and 1 or options.seed, 0)
  local listed = suite.fixed(subject.device, subject.impl)
  for i = 1, #listed + count do
    local case = listed[i] or suite.draw(first + (i - #listed - 1), subject.device, subject.impl)
    if case and not run_case(tally, subject, case) then
      return
    end
  end
end

---@param tally ropelab.Tally
---@param subject ropelab.ConformSubject
---@param options ropelab.ConformOptions
local function run_one(tally, subject, options)
  local where = subject.suite.where
  if options.cases ~= nil or options.seed ~= nil then
    errors.raise("%s: case runs alone, so cases and seed cannot go with it", where)
  end
  local case = subject.suite.read(where, options.case)
  local is_valid, scene = attempt(subject.suite.stage, case, subject, false)
  if not is_valid then
    errors.raise("%s: case is not a valid call: %s", where, (tostring(scene):gsub("^.-:%d+: ", "")))
  end
  local outcome = trials.run(subject, scene)
  tally:add(outcome)
  if outcome.failure then
    record_failure(tally.result, subject, case, outcome.failure)
  end
end

---@param suite ropelab.Suite
---@param name any
---@param options any
---@return ropelab.Conformance
local function conform(suite, name, options)
  local impl = suite.registry:find(suite.where, name)
  options = validate.options(suite.where, options, OPTIONS)
  local place = device.name(device.id(options.device, suite.where))
  local subject = { suite = suite, impl = impl, device = place, config = options.config }
  device.sync() -- an error from earlier work is not this implementation's
  local result, in_use = report.new(name, place, impl.arithmetic), memory.in_use()
  local tally = Tally.new(result)
  if suite.has_sizes then
    result.sizes, result.too_large = {}, 0
  end
  if options.case == nil then
    run_suite(tally, subject, options)
  else
    run_one(tally, subject, options)
  end
  memory.reclaim(in_use)
  tally:close(suite, options.case == nil)
  return result
end

return conform
