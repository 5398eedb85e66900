-- rl.conform: the conformance suite for an implementation of RoPE.
local attempt = require "ropelab.base.attempt"
local cases = require "ropelab.ops.rope.conform.case"
local device = require "ropelab.base.device"
local draw = require "ropelab.ops.rope.conform.draw"
local errors = require "ropelab.base.errors"
local fixed = require "ropelab.ops.rope.conform.fixed"
local impls = require "ropelab.ops.rope.impls"
local memory = require "ropelab.base.memory"
local native = require "ropelab.base.native"
local report = require "ropelab.ops.rope.conform.report"
local run = require "ropelab.ops.rope.conform.run"
local scenes = require "ropelab.ops.rope.conform.scene"
local shrink = require "ropelab.ops.rope.conform.shrink"
local validate = require "ropelab.base.validate"

---@class ropelab.ConformOptions
---@field device? string
---@field cases? integer how many random cases follow the fixed ones; 200 by default
---@field seed? integer of the first random case; 1 by default
---@field config? any given to every call
---@field case? table runs only this case, as a failure printed it

---@class ropelab.ConformSubject
---@field name string
---@field device string
---@field config any
---@field is_registered boolean

local WHERE = "rl.conform"
local OPTIONS = validate.set { "device", "cases", "seed", "config", "case" }
local RANDOM_CASES = 200
-- The size of the few large random cases.
local CPU_ELEMENTS, GPU_ELEMENTS = 2e4, 2e6
local FIT_TOLERANCE = 1e-3

---@param subject ropelab.ConformSubject
---@param case ropelab.ConformCase
---@return ropelab.Scene
local function build_valid(subject, case)
  local scene = scenes.build(case, subject.device, subject.is_registered)
  scenes.vet(scene)
  return scene
end

---A tiny case fits many stories, so it must still tell the one that the first failure told.
---@param first ropelab.Explanation
---@param later ropelab.Explanation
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

---Shrinks a case while it fails the same check, with the same explanation.
---@param subject ropelab.ConformSubject
---@param case ropelab.ConformCase
---@param failure ropelab.ConformFailure
---@return ropelab.ConformCase
---@return ropelab.ConformFailure
local function minimise(subject, case, failure)
  local explanation = failure.explain and failure.explain()
  local smallest = shrink(case, function(candidate)
    if native.faulted and subject.device ~= "cpu" then
      return false
    end
    local is_valid, scene = attempt(build_valid, subject, candidate)
    local found = is_valid and run(scene, subject.name, subject.config).failure
    if not found then
      return false
    end
    -- A fault ends the search, and is the more urgent news.
    local is_kept = native.faulted and subject.device ~= "cpu"
      or found.check == failure.check
        and (not explanation or explains_alike(explanation, found.explain()))
    failure = is_kept and found or failure
    return is_kept
  end)
  return smallest, failure
end

---@param result ropelab.Conformance
---@param subject ropelab.ConformSubject
---@param case ropelab.ConformCase
---@param failure ropelab.ConformFailure
local function record_failure(result, subject, case, failure)
  result.case, result.check, result.reason = case, failure.check, failure.text
  result.reproduce = cases.reproduction(subject.name, case, subject)
  if failure.explain then
    local explanation = failure.explain()
    result.explanation, result.reason = explanation, failure.step .. ": " .. tostring(explanation)
    for _, field in ipairs { "cause", "value", "mismatches", "worst", "max_abs", "max_ulp" } do
      result[field] = explanation[field]
    end
  end
end

---@param result ropelab.Conformance
---@param outcome ropelab.Outcome
local function tally(result, outcome)
  local reason = outcome.unsupported
  result.count = result.count + outcome.count
  if reason then
    result.unsupported = result.unsupported + 1
    result.reasons[reason] = (result.reasons[reason] or 0) + 1
  elseif not outcome.failure then
    result.passed, result.backward = result.passed + 1, result.backward or outcome.backward
    result.max_abs = math.max(result.max_abs, outcome.max_abs)
    result.max_ulp = math.max(result.max_ulp, outcome.max_ulp)
  end
end

---@param result ropelab.Conformance
---@param subject ropelab.ConformSubject
---@param options ropelab.ConformOptions
local function run_suite(result, subject, options)
  local count =
    validate.integer(WHERE, "cases", options.cases == nil and RANDOM_CASES or options.cases, 0)
  local first = validate.integer(WHERE, "seed", options.seed == nil and 1 or options.seed, 0)
  local on_gpu = subject.device ~= "cpu"
  local listed = fixed(on_gpu)
  for i = 1, #listed + count do
    local seed = first + (i - #listed - 1)
    -- Few random cases would be plain by chance, and many kernels take no others.
    local case = listed[i] or draw(seed, on_gpu and GPU_ELEMENTS or CPU_ELEMENTS, seed % 3 == 0)
    case.configs = subject.name == "fused" and case.configs or nil
    local scene = scenes.build(case, subject.device, subject.is_registered)
    local outcome = run(scene, subject.name, subject.config)
    tally(result, outcome)
    if outcome.failure then
      return record_failure(result, subject, minimise(subject, case, outcome.failure))
    end
  end
end

---@param result ropelab.Conformance
---@param subject ropelab.ConformSubject
---@param options ropelab.ConformOptions
local function run_one(result, subject, options)
  if options.cases ~= nil or options.seed ~= nil then
    errors.raise("%s: case runs alone, so cases and seed cannot go with it", WHERE)
  end
  local case = cases.read(WHERE, options.case)
  local is_valid, scene = attempt(build_valid, subject, case)
  if not is_valid then
    errors.raise("%s: case is not a valid call: %s", WHERE, (tostring(scene):gsub("^.-:%d+: ", "")))
  end
  local outcome = run(scene, subject.name, subject.config)
  tally(result, outcome)
  if outcome.failure then
    record_failure(result, subject, case, outcome.failure)
  end
end

---Puts an implementation through fixed hard cases and seeded random ones. It stops at the first
---failure, shrinks it to a small case, and gives its explanation and a line that reproduces it.
---@param name string built in, or given to `rl.register_rope`
---@param options? ropelab.ConformOptions
---@return ropelab.Conformance
local function conform(name, options)
  local impl = impls.find(WHERE, name)
  options = validate.options(WHERE, options, OPTIONS)
  local subject = {
    name = name,
    device = device.name(device.id(options.device, WHERE)),
    config = options.config,
    is_registered = impl.definition ~= nil,
  }
  device.sync() -- an error from earlier work is not this implementation's
  local result, in_use = report.new(name, subject.device, impl.arithmetic), memory.in_use()
  if options.case == nil then
    run_suite(result, subject, options)
  else
    run_one(result, subject, options)
  end
  memory.reclaim(in_use)
  result.ok = result.passed > 0 and not result.case
  return result
end

return conform
