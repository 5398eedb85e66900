-- rl.operator: from shapes and a reference to a check, a conformance suite and a case for sweeps.
local Problem = require "ropelab.operator.problem"
local Registry = require "ropelab.operator.registry"
local conformance = require "ropelab.operator.conformance"
local definitions = require "ropelab.operator.definition"
local device = require "ropelab.base.device"
local errors = require "ropelab.base.errors"
local handle = require "ropelab.tensor.handle"
local new_case = require "ropelab.operator.case"
local new_suite = require "ropelab.operator.suite"
local parameters = require "ropelab.operator.parameters"
local params = require "ropelab.base.params"
local tables = require "ropelab.base.tables"
local validate = require "ropelab.base.validate"

---@class ropelab.ImplOptions
---@field run fun(t: table, p: ropelab.Params, state: any) `t` has the inputs and the outputs
---@field supports? fun(p: ropelab.Params): any, string? by default, it takes every problem
---@field prepare? fun(p: ropelab.Params): any makes `state`, once for each distinct `p`
---@field arithmetic? "exact"|"dtype" "dtype" allows a rounding to `p.dtype` after each step

---@class ropelab.OperatorCheckOptions
---@field arithmetic? "exact"|"dtype"
---@field before? table<string, ropelab.Tensor> what each tensor that is updated in place held

---An operation on tensors, defined by its reference.
---@class ropelab.Operator
---@field name string
---@field package _definition ropelab.Definition
---@field package _registry ropelab.Registry
---@field package _prepared ropelab.States
local Operator = { __name = "operator" }
Operator.__index = Operator

local operator = {}

local ARITHMETICS = validate.set { "exact", "dtype" }
local CHECK_OPTIONS = validate.set { "arithmetic", "before" }

---@param value any
---@return boolean
function operator.is_operator(value)
  return getmetatable(value) == Operator
end

---@param self any
---@param method string
---@return string # the method as messages name it
local function enter(self, method)
  if not operator.is_operator(self) then
    validate.fail("operator:" .. method, "self", "an operator (call methods with a colon)", self)
  end
  return self.name .. ":" .. method
end

---The problem that a user's tensors and parameters make. Where `p` gives no dtype, the tensors do.
---@param self ropelab.Operator
---@param where string
---@param t any
---@param given any
---@return ropelab.OperatorProblem
local function problem_of(self, where, t, given)
  local definition = self._definition
  local values = parameters.read(definition.parameters, where, given)
  local first = validate.sorted_keys(validate.type(where, "t", t, "table"))[1]
  local place = handle.is_tensor(t[first]) and t[first].device or device.default()
  local config, fallback = given and given.config, nil
  local free = not (given and given.dtype) and definition.parameters.choices.dtype
  for _, name in ipairs(free or { values.dtype }) do
    local problem = Problem.new(definition, tables.merge(values, { dtype = name }), place, config)
    local fits = true
    for _, slot in ipairs(problem.slots) do
      fits = fits and (not handle.is_tensor(t[slot.name]) or t[slot.name].dtype == slot.dtype)
    end
    if fits then
      return problem
    end
    fallback = fallback or problem
  end
  return fallback
end

---A user's tensors, checked and in the order of the problem's.
---@param problem ropelab.OperatorProblem
---@param where string
---@param t table
---@param inputs_only? boolean
---@return ropelab.Tensor[]
local function list_tensors(problem, where, t, inputs_only)
  local list, known = {}, {}
  for _, slot in ipairs(problem.slots) do
    known[slot.name] = true
  end
  for name in pairs(t) do
    if not known[name] then
      local advice = validate.suggest(name, known)
      errors.raise("%s: the operator has no tensor %s; %s", where, validate.show(name), advice)
    end
  end
  for i, slot in ipairs(problem.slots) do
    if slot.is_input or not inputs_only then
      list[i] = t[slot.name]
      handle.of(where, slot.name, list[i])
      local wanted = definitions.describe(slot) .. " on " .. problem.p.device
      local found = definitions.describe(t[slot.name]) .. " on " .. list[i].device
      if found ~= wanted then
        local label = params.label(problem.values)
        errors.raise("%s: at %s, %s must be %s, got %s", where, label, slot.name, wanted, found)
      end
    end
  end
  return list
end

---Adds an implementation. Registering a name again replaces it.
---@param name string
---@param definition ropelab.ImplOptions
function Operator:register(name, definition)
  local where = enter(self, "register")
  self._registry:register(where, name, definition)
end

---The names of the implementations, in the order of their registration.
---@return string[]
function Operator:impls()
  enter(self, "impls")
  return self._registry:names()
end

---Calls an implementation once, with no guards and no check.
---@param name string
---@param t table<string, ropelab.Tensor> the inputs and the outputs, contiguous
---@param p? ropelab.Params those that differ from the defaults, and any `config`
function Operator:run(name, t, p)
  local where = enter(self, "run")
  local impl, problem = self._registry:find(where, name), problem_of(self, where, t, p)
  local list, reason = list_tensors(problem, where, t), problem:refusal(impl)
  if reason then
    errors.raise('%s: impl "%s" does not support this call: %s', where, name, reason)
  end
  for i, tensor in ipairs(list) do
    if not tensor:is_contiguous() then
      errors.raise("%s: %s must be contiguous", where, problem.slots[i].name)
    end
  end
  problem:caller(impl, self._prepared)(unpack(list))
end

---The right outputs, by name: in f64, but for integers.
---@param t table<string, ropelab.Tensor> the inputs
---@param p? ropelab.Params those that differ from the defaults
---@return table<string, ropelab.Tensor>
function Operator:reference(t, p)
  local where = enter(self, "reference")
  local problem, answers = problem_of(self, where, t, p), {}
  for name, expected in pairs(problem:expect(list_tensors(problem, where, t, true), "exact")) do
    answers[name] = expected.want:clone()
  end
  return answers
end

---Judges the outputs by the error that the reference's own operations could have in f32.
---@param t table<string, ropelab.Tensor> the inputs and the outputs
---@param p? ropelab.Params those that differ from the defaults; the tensors can give the dtype
---@param options? ropelab.OperatorCheckOptions
---@return ropelab.Verdict # on the first output that is wrong, else on all
function Operator:check(t, p, options)
  local where = enter(self, "check")
  options = validate.options(where, options, CHECK_OPTIONS)
  local arithmetic = options.arithmetic == nil and "exact" or options.arithmetic
  validate.choice(where, "arithmetic", arithmetic, ARITHMETICS)
  local problem = problem_of(self, where, t, p)
  local after = list_tensors(problem, where, t)
  local held = options.before == nil and {}
    or validate.type(where, "before", options.before, "table")
  for _, slot in ipairs(problem.slots) do
    if slot.is_input and slot.is_output and not held[slot.name] then
      local template =
        "%s: %s is updated in place, so give what it held, as { before = { %s = ... } }"
      errors.raise(template, where, slot.name, slot.name)
    end
  end
  local before = list_tensors(problem, where, tables.merge(t, held))
  return problem:judge(problem:expect(before, arithmetic), before, after, true)
end

---Puts an implementation through fixed hard cases and seeded random ones. It stops at the first
---failure, shrinks it, and shows where the error lies and a line that reproduces it.
---@param name string
---@param options? ropelab.ConformOptions
---@return ropelab.Conformance
function Operator:conform(name, options)
  enter(self, "conform")
  return conformance(new_suite(self._definition, self._registry, self._prepared), name, options)
end

---A case for `rl.sweep` or `rl.tune`, whose parameters are the operator's. A tuner's candidate
---arrives as `p.config`.
---@param options? ropelab.OperatorCaseOptions
---@return ropelab.Case
function Operator:case(options)
  enter(self, "case")
  return new_case(self._definition, self._registry, self._prepared, options)
end

---@return string
function Operator:__tostring()
  local definition, names = self._definition, self._registry:names()
  local defaults = definition.parameters.defaults
  local lines = { ("operator %s: %s"):format(self.name, params.label(defaults)) }
  for _, slot in ipairs(Problem.new(definition, defaults, device.default()).slots) do
    local role = not slot.is_output and "input" or slot.is_input and "in place" or "output"
    lines[#lines + 1] = ("  %-9s%s: %s"):format(role, slot.name, definitions.describe(slot))
  end
  lines[#lines + 1] = "  impls    " .. (names[1] and table.concat(names, ", ") or "none yet")
  return table.concat(lines, "\n")
end

---Defines an operator by its shapes and a reference of tensor operations. No tolerance is given:
---each of the reference's operations carries a bound on what f32 arithmetic could lose.
---@param options ropelab.OperatorOptions
---@return ropelab.Operator
function operator.new(options)
  local definition = definitions.read(options)
  -- A mistake in the shapes shows here, at the definition.
  Problem.new(definition, definition.parameters.defaults, device.default())
  return setmetatable({
    name = definition.name,
    _definition = definition,
    _registry = Registry.new { required = "run", arithmetics = ARITHMETICS, arithmetic = "exact" },
    _prepared = {},
  }, Operator)
end

return operator
