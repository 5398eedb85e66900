-- A user's operator at given parameters: its tensors, what they should become, and a call.
local Registry = require "ropelab.operator.registry"
local bound = require "ropelab.check.bound"
local contents = require "ropelab.operator.contents"
local create = require "ropelab.tensor.create"
local definitions = require "ropelab.operator.definition"
local dtype = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local finally = require "ropelab.base.finally"
local handle = require "ropelab.tensor.handle"
local params = require "ropelab.base.params"
local states = require "ropelab.operator.states"
local tables = require "ropelab.base.tables"
local unwritten = require "ropelab.operator.unwritten"
local validate = require "ropelab.base.validate"
local verdicts = require "ropelab.check.verdict"

---@class ropelab.OperatorProblem
---@field definition ropelab.Definition
---@field values ropelab.Params the operator's own parameters
---@field p ropelab.Params those, with the device and the config
---@field slots ropelab.Slot[] lists of tensors follow their order
---@field is_sparse? boolean whether `fill` has given an input sparse contents
local Problem = {}
Problem.__index = Problem

local SEEDS_PER_FILL = 64

---@param definition ropelab.Definition
---@param values ropelab.Params checked and complete
---@param device string
---@param config? any
---@return ropelab.OperatorProblem?
---@return string? # why these parameters make no problem
function Problem.try(definition, values, device, config)
  local p = tables.merge(values, { device = device, config = config == nil and {} or config })
  local slots, reason = definitions.slots(definition, p)
  local self = { definition = definition, values = values, p = p, slots = slots }
  return slots and setmetatable(self, Problem), reason
end

---@param definition ropelab.Definition
---@param values ropelab.Params
---@param device string
---@param config? any
---@return ropelab.OperatorProblem
function Problem.new(definition, values, device, config)
  local self, reason = Problem.try(definition, values, device, config)
  if not self then
    errors.raise("%s: there is no problem at %s: %s", definition.name, params.label(values), reason)
  end
  return self --[[@as ropelab.OperatorProblem]]
end

---@return number elements of all the tensors
---@return number bytes that a call must read and write
function Problem:size()
  local elements, bytes = 0, 0
  for _, slot in ipairs(self.slots) do
    local count = 1
    for _, size in ipairs(slot.shape) do
      count = count * size
    end
    elements = elements + count
    bytes = bytes + count * dtype.size(slot.dtype) * (slot.is_input and slot.is_output and 2 or 1)
  end
  return elements, bytes
end

---@param name "bytes"|"flops"
---@return number? # what the definition's function gives, if it has one
function Problem:count(name)
  local definition = self.definition
  local count = definition[name] and definition[name](definitions.strict(definition, self.p))
  return definition[name] and validate.number(definition.name, "the result of " .. name, count, 0)
end

---@param tensors ropelab.Tensor[]
---@param kinds string|table<string, string> of contents: one for all, or by name
---@param seed integer
---@param is_refill? boolean whether this is for a case's second call
function Problem:fill(tensors, kinds, seed, is_refill)
  local p = definitions.strict(self.definition, self.p)
  for i, slot in ipairs(self.slots) do
    if slot.is_input then
      local kind = type(kinds) == "string" and kinds or kinds[slot.name] or "ordinary"
      local own_seed = seed % 2 ^ 40 * SEEDS_PER_FILL + i
      local drawn =
        contents.fill(self.definition.name, slot, tensors[i], p, kind, own_seed, is_refill)
      self.is_sparse = self.is_sparse or drawn == "sparse"
    end
  end
end

---New tensors, not yet filled, and what a call may do to them.
---@return ropelab.Contract
function Problem:allocate()
  local contract = { args = {}, names = {}, roles = {} }
  for i, slot in ipairs(self.slots) do
    contract.args[i] = create.empty(slot.shape, { dtype = slot.dtype, device = self.p.device })
    contract.names[i] = slot.name
    contract.roles[i] = slot.is_output and (slot.is_input and "inouts" or "outputs") or nil
  end
  return contract
end

---@param expected table<string, ropelab.Expected>
function Problem:require_outputs(expected)
  local where, wanted = self.definition.name, {}
  for _, slot in ipairs(self.slots) do
    local result = expected[slot.name]
    wanted[slot.name] = slot.is_output
    if slot.is_output and not result then
      local given = table.concat(validate.sorted_keys(expected), ", ")
      errors.raise("%s: the reference must give %s, but gives { %s }", where, slot.name, given)
    elseif slot.is_output then
      local shape, declared = handle.show_list(result.want.shape), handle.show_list(slot.shape)
      if shape ~= declared then
        local template = "%s: the reference gives %s the shape %s, but outputs says %s, at %s"
        errors.raise(template, where, slot.name, shape, declared, params.label(self.values))
      end
    end
  end
  for name in pairs(expected) do
    if not wanted[name] then
      errors.raise("%s: the reference gives %s, which is not among the outputs", where, name)
    end
  end
end

---Runs the reference.
---@param before ropelab.Tensor[] only the inputs are read
---@param arithmetic string
---@return table<string, ropelab.Expected>
function Problem:expect(before, arithmetic)
  local definition, inputs = self.definition, {}
  for i, slot in ipairs(self.slots) do
    inputs[slot.name] = slot.is_input and before[i] or nil
  end
  local expected = bound.evaluate(definition.name, function(t)
    local function refuse(_, name)
      local advice = validate.suggest(name, inputs)
      errors.raise(
        "%s: the reference has no input %s; %s",
        definition.name,
        validate.show(name),
        advice
      )
    end
    local named = setmetatable(tables.merge(t), { __index = refuse })
    return definition.reference(named, definitions.strict(definition, self.p))
  end, inputs, { arithmetic = arithmetic, dtype = self.p.dtype })
  self:require_outputs(expected)
  for _, one in pairs(expected) do
    one.is_sparse = self.is_sparse
  end
  return expected
end

---Judges every output, and frees what was expected.
---@param expected table<string, ropelab.Expected>
---@param before ropelab.Tensor[]
---@param after ropelab.Tensor[]
---@param is_unguarded? boolean the outputs did not start as poison
---@return ropelab.Verdict # on the first that is wrong, else on all
function Problem:judge(expected, before, after, is_unguarded)
  return finally(function()
    local parts, names, vacuous = {}, {}, true
    for i, slot in ipairs(self.slots) do
      if slot.is_output then
        local earlier = slot.is_input and before[i] or nil
        local verdict = bound.judge(self.definition.name, after[i], expected[slot.name], earlier)
        verdict.worst.tensor = slot.name
        if not verdict.ok then
          if not (is_unguarded or earlier) then
            verdict.warnings[#verdict.warnings + 1] = unwritten(slot.name, after[i])
          end
          return verdict
        end
        parts[#parts + 1], names[#names + 1] = verdict, slot.name
        vacuous = vacuous and verdict.vacuous == true
      end
    end
    local total = verdicts.merge(parts)
    total.worst.tensor, total.vacuous = names[total.worst.tensor] or names[1], vacuous or nil
    return total
  end, function()
    bound.free(expected)
  end)
end

---@param impl ropelab.Impl
---@return string? # why it declines
function Problem:refusal(impl)
  return Registry.refusal(assert(impl.definition), definitions.strict(self.definition, self.p))
end

---@param impl ropelab.Impl
---@param p ropelab.Params
---@return any
local function prepare(impl, _, p)
  local own = assert(impl.definition).prepare
  return own and own(p)
end

---A function of the tensors that calls an implementation. Its first call prepares.
---@param impl ropelab.Impl
---@param prepared ropelab.States
---@return function
function Problem:caller(impl, prepared)
  local run, slots = assert(impl.definition).run, self.slots
  local p, t, is_ready, state = definitions.strict(self.definition, self.p), {}, false, nil
  return function(...)
    if not is_ready then
      state, is_ready = states.get(prepared, impl, self.p, prepare, p), true
    end
    for i = 1, #slots do
      t[slots[i].name] = select(i, ...)
    end
    run(t, p, state)
    -- A proxy could refuse the assignment itself, but would hide the tensors from `pairs`.
    for i = 1, #slots do
      local name = slots[i].name
      if slots[i].is_output and not rawequal(t[name], (select(i, ...))) then
        local template = "%s: run assigned to t.%s, which writes nothing; use t.%s:copy(...)"
        errors.raise(template, self.definition.name, name, name)
      end
    end
  end
end

return Problem
