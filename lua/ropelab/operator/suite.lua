-- What a user's operator brings to the conformance suite.
local Problem = require "ropelab.operator.problem"
local contents = require "ropelab.operator.contents"
local drawing = require "ropelab.operator.drawing"
local literal = require "ropelab.operator.literal"
local memory = require "ropelab.base.memory"
local nonfinite = require "ropelab.check.bound.nonfinite"
local parameters = require "ropelab.operator.parameters"
local params = require "ropelab.base.params"
local tables = require "ropelab.base.tables"
local validate = require "ropelab.base.validate"

---@class ropelab.OperatorScene
---@field case ropelab.OperatorCase
---@field problem ropelab.OperatorProblem
---@field contract? ropelab.Contract absent where the implementation declines
---@field expected? table<string, ropelab.Expected> of the first call
---@field refusal? string

local CASE_KEYS, KINDS = validate.set { "params", "contents", "seed" }, validate.set(contents.KINDS)
local F64_BYTES = 8
local SECOND_SEED = 2 ^ 32

---@param definition ropelab.Definition
---@param where string
---@param given any
---@return ropelab.OperatorCase
local function read(definition, where, given)
  validate.options(where .. ": case", validate.type(where, "case", given, "table"), CASE_KEYS)
  local case = tables.merge({ contents = "ordinary", seed = 1 }, literal.copy(given))
  case.params = parameters.read(definition.parameters, where, case.params)
  validate.integer(where, "case.seed", case.seed, 0)
  for _, kind in pairs(type(case.contents) == "table" and case.contents or { case.contents }) do
    validate.choice(where, "case.contents", kind, KINDS)
  end
  return case
end

---@param case ropelab.OperatorCase
---@return table
local function brief(case)
  local short = { params = case.params, seed = case.seed ~= 1 and case.seed or nil }
  short.contents = case.contents ~= "ordinary" and case.contents or nil
  return short
end

---@param declared ropelab.Parameters
---@param shrinker ropelab.Shrinker
local function simplify(declared, shrinker)
  for _, kind in ipairs(contents.KINDS) do
    local is_plainest = shrinker.current().contents == kind
      or shrinker.try(function(case)
        case.contents = kind
      end)
    if is_plainest then
      break
    end
  end
  for _, name in ipairs(declared.choosable) do
    -- f32 shows an error most clearly.
    local plainest = validate.set(declared.choices[name]).f32 and "f32" or declared.defaults[name]
    shrinker.try(function(case)
      case.params[name] = plainest
    end)
  end
  for _, name in ipairs(declared.sizes) do
    shrinker.lower(1, shrinker.current().params[name], function(case, size)
      case.params[name] = size
    end)
  end
end

---The reference runs here, so that its errors are not put down to the implementation.
---@param definition ropelab.Definition
---@param case ropelab.OperatorCase
---@param subject ropelab.ConformSubject
---@param is_own boolean
---@return ropelab.OperatorScene?
local function stage(definition, case, subject, is_own)
  local problem = Problem.new(definition, case.params, subject.device, subject.config)
  if is_own and not drawing.fits(problem, 1) then
    return nil
  end
  local scene = { case = case, problem = problem, refusal = problem:refusal(subject.impl) }
  if scene.refusal then
    return scene
  end
  scene.contract = problem:allocate()
  problem:fill(scene.contract.args, case.contents, case.seed)
  -- A reference may hold far more than its tensors do, as attention holds its scores.
  local limit = is_own and F64_BYTES * drawing.budget(subject.device).elements or math.huge
  scene.expected = memory.with_limit(limit, function()
    return problem:expect(scene.contract.args, subject.impl.arithmetic)
  end)
  return scene.expected and scene
end

---@param case ropelab.OperatorCase
---@return string
local function describe(case)
  local kinds = case.contents
  local shown = type(kinds) == "table" and params.label(kinds) or kinds
  return ("at %s (contents: %s)"):format(params.label(case.params), shown)
end

---@param expected table<string, ropelab.Expected>
---@return boolean
local function is_all_zero(expected)
  for _, one in pairs(expected) do
    if one.want:max() ~= 0 or one.want:min() ~= 0 then
      return false
    end
  end
  return true
end

---@param prepared ropelab.States
---@param scene ropelab.OperatorScene
---@param subject ropelab.ConformSubject
---@param session ropelab.TrialSession
local function exercise(prepared, scene, subject, session)
  local problem, case, contract = scene.problem, scene.case, scene.contract
  local outcome = session.outcome
  outcome.unsupported, outcome.sizes = scene.refusal, {}
  for _, name in ipairs(problem.definition.parameters.sizes) do
    outcome.sizes[name] = case.params[name]
  end
  if contract then
    session:try(tables.merge(contract, {
      step = describe(case),
      run = problem:caller(subject.impl, prepared),
      check = function(after, round)
        local expected = round == 1 and scene.expected
          or problem:expect(contract.args, subject.impl.arithmetic)
        local is_blank = problem.is_sparse and is_all_zero(expected)
        local verdict = problem:judge(expected, contract.args, after)
        outcome.blank = outcome.blank ~= false and (is_blank or verdict.vacuous == true)
        for _, warning in ipairs(verdict.warnings) do
          -- The tally counts the cases that show nothing, and the other round may show something.
          if not (verdict.vacuous and warning:find "zeros would pass") then
            table.insert(outcome.warnings, warning)
          end
          outcome.all_nan = outcome.all_nan or warning == nonfinite.ALL_NAN
        end
        return verdict
      end,
      refill = function()
        problem:fill(contract.args, case.contents, case.seed + SECOND_SEED, true)
      end,
    }))
  end
end

---@param definition ropelab.Definition
---@param registry ropelab.Registry
---@param prepared ropelab.States
---@return ropelab.Suite
return function(definition, registry, prepared)
  return {
    where = (definition.name:match "^[%a_][%w_]*$" or "operator") .. ":conform",
    registry = registry,
    has_sizes = true,
    fixed = function(device)
      return drawing.fixed(definition, device)
    end,
    draw = function(seed, device)
      return drawing.draw(definition, seed, device)
    end,
    read = function(where, given)
      return read(definition, where, given)
    end,
    brief = brief,
    simplify = function(shrinker)
      simplify(definition.parameters, shrinker)
    end,
    stage = function(case, subject, is_own)
      return stage(definition, case, subject, is_own)
    end,
    exercise = function(scene, subject, session)
      exercise(prepared, scene, subject, session)
    end,
  }
end
