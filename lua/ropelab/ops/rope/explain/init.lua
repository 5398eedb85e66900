-- rope:explain: a verdict that says why.
local call = require "ropelab.ops.rope.call"
local case = require "ropelab.ops.rope.explain.case"
local diagnose = require "ropelab.ops.rope.explain.diagnose"
local fault = require "ropelab.ops.rope.explain.fault"
local memory = require "ropelab.base.memory"
local merge = require("ropelab.base.tables").merge
local plan = require "ropelab.ops.rope.plan"
local profile = require "ropelab.ops.rope.explain.profile"
local reference = require "ropelab.ops.rope.reference"
local right = require "ropelab.ops.rope.explain.right"
local text = require "ropelab.ops.rope.explain.text"
local validate = require "ropelab.base.validate"

---@alias ropelab.Cause
---| "correct"
---| "pairing"
---| "direction"
---| "layout"
---| "offset"
---| "base"
---| "rotary_dim"
---| "amplitude"
---| "scaling"
---| "frequencies"
---| "positions"
---| "sections"
---| "channel_order"
---| "table_order"
---| "twice"
---| "formula"
---| "f32_angles"
---| "fast_math"
---| "position_precision"
---| "low_precision_math"
---| "truncation"
---| "identity"
---| "unwritten"
---| "nonfinite"
---| "unknown"

---@class ropelab.ExplainedElement: ropelab.WorstElement
---@field inputs number[] its pair of inputs; one, where it passes through
---@field channels integer[] of those inputs
---@field position? number

---Advice as data: an option that would make ropelab agree with the output.
---@class ropelab.Change
---@field option string
---@field value any plain data; `false` removes an option of the plan, as in `rope:with`
---@field of "plan"|"call"|"check"

---@class ropelab.Explanation: ropelab.Verdict
---@field cause ropelab.Cause the first of `causes`
---@field causes ropelab.Cause[] all that act together
---@field value? number|string what was fitted, for the first cause
---@field measured? table the kernel's `inv_freq`, `positions`, `axes`, `pairing` or `stored`
---@field finding string what happened, in a sentence
---@field advice? string in words; `changes` has it as data
---@field changes ropelab.Change[] what `code` sets; empty where it sets no option
---@field code? string the change, ready to paste
---@field where? ropelab.MismatchProfile absent where nothing is wrong
---@field atol? number with `rtol`, what a right output needs, where it failed the given ones
---@field rtol? number

---@class ropelab.Rope
local Rope = plan.methods

local WHERE = case.WHERE

---@param subject ropelab.ExplainCase
---@param worst any gets the element's inputs and position
local function add_inputs(subject, worst)
  local rope, index = subject.rope, { unpack(worst.index) }
  local last, at = #index, { b = 1 }
  for dim, letter in ipairs { rope.layout:match "(.)(.)(.)(.?)" } do
    at[letter == "t" and "s" or letter] = index[dim]
  end
  local ids = reference.positions(WHERE, rope, subject.x, subject.placement)
  local _, followed = case.spectrum(rope)
  local firsts, seconds = plan.channels(rope)
  worst.channels, worst.inputs = { at.d }, {}
  for pair = 1, ids:get(1, at.b, at.s) > -2 ^ 63 and #firsts or 0 do
    local u, v = rope.rotary_offset + 1 + firsts[pair], rope.rotary_offset + 1 + seconds[pair]
    if at.d == u or at.d == v then
      worst.channels, worst.position =
        { u, v }, ids:get(followed and followed[pair] or 1, at.b, at.s)
    end
  end
  for i, channel in ipairs(worst.channels) do
    index[last] = channel
    worst.inputs[i] = subject.x:get(unpack(index))
  end
end

---@param changes ropelab.Change[]
---@return string?
local function code_of(changes)
  local settings = {}
  for i, change in ipairs(changes) do
    settings[i] = ("%s = %s"):format(change.option, fault.show(change.value))
  end
  return settings[1] and table.concat(settings, ", ")
end

---Of several faults, those that set options share the line of code. The rest go in the advice.
---@param faults ropelab.Guess
---@param changes ropelab.Change[] of them all
---@return string? advice
---@return string? code
local function advise(faults, changes)
  local advised, sentences = {}, {}
  for _, one in ipairs(faults) do
    advised[#advised + 1] = one.advice and one
  end
  if not advised[2] then
    local only = advised[1] or {}
    return only.advice, only.code or code_of(changes)
  end
  for _, one in ipairs(advised) do
    if not (one.changes and one.changes[1]) then
      sentences[#sentences + 1] = fault.without_code(one.advice)
    end
  end
  sentences[#sentences + 1] = changes[1]
    and "Change the kernel's options, or if they are right, give:"
  return table.concat(sentences, " "), code_of(changes)
end

---Gives a verdict the fields of its faults.
---@param result any
---@param faults ropelab.Guess
local function add_faults(result, faults)
  local findings = {}
  result.causes, result.changes = {}, {}
  ---@param list string[]
  ---@param item? string
  local function add_once(list, item)
    list[#list + 1] = not validate.set(list)[item] and item or nil
  end
  for _, one in ipairs(faults) do
    add_once(result.causes, one.cause)
    add_once(findings, one.finding)
    for _, change in ipairs(one.changes or {}) do
      table.insert(result.changes, change)
    end
    result.measured = one.measured and merge(result.measured or {}, fault.plain(one.measured))
      or result.measured
  end
  result.cause, result.value = faults[1].cause, faults[1].value
  result.finding = table.concat(findings, " ")
  result.advice, result.code = advise(faults, result.changes)
end

---Tables with a row for each token hold no positions. Where other frequencies take their place,
---the positions that go with those are no second fault.
---@param faults ropelab.Guess
---@param rope ropelab.Rope
---@return ropelab.Guess
local function apart_from_fitted_places(faults, rope)
  local cos, drops_tables, kept = (plan.tables(rope) or {}).cos, false, {}
  for _, one in ipairs(faults) do
    for _, change in ipairs(one.changes or {}) do
      drops_tables = drops_tables or change.option == "cos"
    end
  end
  for _, one in ipairs(faults) do
    local is_place = one.cause == "positions" or one.cause == "offset"
    kept[#kept + 1] = not (is_place and drops_tables and cos and #cos.shape > 2) and one or nil
  end
  kept[#kept + 1] = #kept < #faults
      and { cause = kept[1].cause, finding = "The tables hold no positions, so those were fitted." }
    or nil
  return kept
end

---@param diagnosis ropelab.Diagnosis which has a fault
---@param hidden boolean the user's criterion passes
---@return ropelab.Guess
local function wrong_output(diagnosis, hidden)
  local faults, level = { unpack(diagnosis.faults) }, diagnosis.level
  local first, last = merge(faults[1]), faults[#faults]
  first.finding = (hidden and "The tolerance hides an error. " or "") .. first.finding
  faults[1] = first
  if level.rank > 1 and level.arithmetic and last.cause ~= "unknown" then
    local finding = 'Apart from that, it is right for arithmetic = "%s".'
    faults[#faults + 1] = { cause = last.cause, finding = finding:format(level.arithmetic) }
  end
  for _, rival in ipairs(diagnosis.rivals or {}) do
    local finding = "These tokens cannot tell that from another cause, %s: %s"
    faults[#faults + 1] =
      { cause = last.cause, finding = finding:format(rival.cause, rival.finding) }
  end
  return faults
end

---Of Q and K, the one with a fault; else the one that needs more allowance; else the worse.
---@param subjects ropelab.ExplainCase[]
---@param worse integer
---@param is_exact boolean known already
---@return integer
---@return ropelab.Diagnosis
local function diagnose_either(subjects, worse, is_exact)
  local found = diagnose(subjects[worse], is_exact)
  local other = not found.faults[1] and subjects[2] and diagnose(subjects[3 - worse], is_exact)
  if other and (other.faults[1] or other.level.rank > found.level.rank) then
    return 3 - worse, other
  end
  return worse, found
end

---@param result any a verdict
---@param count integer
---@param is_right boolean
---@return ropelab.Explanation
local function as_explanation(result, count, is_right)
  return setmetatable(result, {
    __name = "explanation",
    __tostring = function()
      return text.render(result, count, is_right)
    end,
  })
end

---@param rope ropelab.Rope
---@param x any
---@param y any
---@param options ropelab.CheckOptions
---@return ropelab.Explanation
local function explain(rope, x, y, options)
  ---@type any
  local result = reference.check(WHERE, rope, x, y, options)
  if not result.worst then
    add_faults(result, { { cause = "unknown", finding = "There is nothing to explain." } })
    return as_explanation(result, 0, false)
  end
  local placement, subjects, outputs = {}, {}, { call.split(WHERE, "y", y) }
  for key in pairs(call.PLACES) do
    placement[key] = options[key]
  end
  for i, input in ipairs { call.split(WHERE, "x", x) } do
    local own = { rope = plan.for_tensor(rope, i), x = input, y = outputs[i] }
    subjects[i] = merge(own, { placement = placement, backward = options.backward })
  end
  local is_fixed = options.atol ~= nil or options.rtol ~= nil
  local is_auto = options.arithmetic == "auto" and not is_fixed
  local is_exact = result.ok
    and not is_fixed
    and (is_auto or (options.arithmetic or "exact") == "exact")
  local worse = result.worst.tensor == 2 and 2 or 1
  local which, diagnosis = diagnose_either(subjects, worse, is_exact)
  local subject, is_right = subjects[which], not diagnosis.faults[1]
  local faults, marked_by
  if is_auto and diagnosis.level.rank > 1 and diagnosis.level.arithmetic then
    local looser = merge(options, { arithmetic = diagnosis.level.arithmetic })
    local verdict = reference.check(WHERE, rope, x, y, looser)
    result = verdict.ok == is_right and verdict or result -- no bound is chosen that hides a fault
  end
  if is_right then
    faults, marked_by = right.describe(subject, diagnosis.level, options, result)
  else
    diagnosis.faults = apart_from_fitted_places(diagnosis.faults, subject.rope)
    faults, marked_by = wrong_output(diagnosis, result.ok), diagnosis.level.bound
  end
  if marked_by then
    local verdict, wrong = profile.mark(subject, marked_by)
    result.where = not verdict.ok and profile.of(wrong, rope.layout) or nil
    if not is_right and not verdict.ok then -- the fault's worst element, and not the rounding's
      result.worst = merge(verdict.worst, { tensor = result.worst.tensor and which })
    end
  end
  local heads = faults[1].is_local and result.where and fault.some_heads(result.where.head)
  if heads then
    faults[1] = merge(faults[1], { finding = heads .. " " .. faults[1].finding })
  end
  add_faults(result, faults)
  add_inputs(subjects[result.worst.tensor or 1], result.worst)
  result.arithmetic = diagnosis.level.arithmetic
  return as_explanation(result, subject.x:numel(), is_right)
end

---Judges `y` as `check` does, and says why it is wrong: the cause, where the mismatches are, and
---what to change. A cause is named only if it reproduces every element.
---@param x ropelab.Tensor|ropelab.Tensor[]
---@param y ropelab.Tensor|ropelab.Tensor[]
---@param options? ropelab.CheckOptions
---@return ropelab.Explanation
function Rope:explain(x, y, options)
  local in_use = memory.in_use()
  local explanation = explain(self, x, y, validate.options(WHERE, options, reference.CHECK_OPTIONS))
  memory.reclaim(in_use)
  return explanation
end
