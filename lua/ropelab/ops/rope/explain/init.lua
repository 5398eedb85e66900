-- rope:explain: a verdict that says why.
local call = require "ropelab.ops.rope.call"
local case = require "ropelab.ops.rope.explain.case"
local dtype = require "ropelab.base.dtype"
local leftovers = require "ropelab.ops.rope.explain.leftovers"
local memory = require "ropelab.base.memory"
local merge = require("ropelab.base.tables").merge
local plan = require "ropelab.ops.rope.plan"
local profile = require "ropelab.ops.rope.explain.profile"
local reference = require "ropelab.ops.rope.reference"
local search = require "ropelab.ops.rope.explain.search"
local text = require "ropelab.ops.rope.explain.text"
local validate = require "ropelab.base.validate"
local verdicts = require "ropelab.check.verdict"

---@alias ropelab.Cause
---| "correct"
---| "pairing"
---| "direction"
---| "layout"
---| "offset"
---| "base"
---| "rotary_dim"
---| "amplitude"
---| "f32_angles"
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
---@field position? integer

---Advice as data: an option that would make ropelab agree with the output.
---@class ropelab.Change
---@field option string
---@field value any plain data; `false` removes an option of the plan, as in `rope:with`
---@field of "plan"|"call"|"check"

---@class ropelab.Explanation: ropelab.Verdict
---@field cause ropelab.Cause
---@field value? number|string what was fitted
---@field finding string what happened, in a sentence
---@field advice? string in words; `changes` has it as data
---@field changes ropelab.Change[] what `code` sets; empty where it sets no option
---@field code? string the change, ready to paste
---@field where? ropelab.Profile absent where nothing is wrong
---@field atol? number with `rtol`, what a right output needs, where it failed the given ones
---@field rtol? number

---@class ropelab.Rope
local Rope = plan.methods

local WHERE = case.WHERE

local UNKNOWN = {
  cause = "unknown",
  finding = "No single known mistake reproduces the output.",
  advice = "Start from where the mismatches are, and compare with the right answer:",
  code = "want = rope:reference(x, options)",
}

---@param subject ropelab.ExplainCase
---@param worst any gets the element's inputs and position
local function add_inputs(subject, worst)
  local rope, index = subject.rope, { unpack(worst.index) }
  local last, at = #index, { b = 1 }
  for dim, letter in ipairs { rope.layout:match "(.)(.)(.)(.?)" } do
    at[letter == "t" and "s" or letter] = index[dim]
  end
  local place, pairs_count = at.d - 1 - rope.rotary_offset, rope.rotary_dim / 2
  local half = rope.pairing == "half"
  local pair = half and place % pairs_count or math.floor(place / 2)
  local ids = reference.positions(WHERE, rope, subject.x, subject.placement or {})
  local token = ids:narrow(2, at.b, 1):narrow(3, at.s, 1):to { device = subject.x.device }
  worst.channels, worst.inputs = { at.d }, {}
  if place >= 0 and place < rope.rotary_dim and token:get(1, 1, 1) > -2 ^ 63 then
    local u = rope.rotary_offset + 1 + (half and pair or 2 * pair)
    worst.channels = { u, u + (half and pairs_count or 1) }
    local positions = case.pair_positions(merge(subject, { positions = token }))
    worst.position = math.floor(positions:get(1, 1, pair + 1) + 0.5)
  end
  for i, channel in ipairs(worst.channels) do
    index[last] = channel
    worst.inputs[i] = subject.x:get(unpack(index))
  end
end

---@param value number
---@return number # not below it, with two significant digits
local function round_up(value)
  return tonumber(("%.2g"):format(value * 1.05)) --[[@as number]]
end

---Fixed tolerances that cover the derived bound at every element of this output.
---@param subject ropelab.ExplainCase
---@param arithmetic ropelab.Arithmetic
---@return ropelab.Guess
local function needed_tolerance(subject, arithmetic)
  local rope, roundoff = subject.rope, assert(dtype.TRAITS[subject.y.dtype].roundoff)
  local share = 16 * 2 ^ -24
    + (arithmetic == "dtype" and 4 * dtype.TRAITS[subject.x.dtype].roundoff or 0)
  if arithmetic ~= "exact" then
    local positions = case.normalise(subject).positions --[[@as ropelab.Tensor]]
    share = share + 14 * 2 ^ -24 * positions:abs():max() -- at the fastest pair
  end
  local largest = math.max(rope.amplitude * subject.x:abs():max(), subject.y:abs():max())
  local underflow = subject.y.dtype == "f16" and 2 ^ -23 or 0
  local atol, rtol = round_up(share * math.sqrt(2) * largest + underflow), round_up(roundoff)
  return {
    cause = "correct",
    finding = "The output is right: the tolerance is tighter than the arithmetic allows. Where a "
      .. "pair's two products nearly cancel, the result is small but its error is not.",
    advice = "Leave out atol and rtol to use the derived bound, or for these inputs give:",
    code = ("atol = %g, rtol = %g"):format(atol, rtol),
    changes = {
      { option = "atol", value = atol, of = "check" },
      { option = "rtol", value = rtol, of = "check" },
    },
    atol = atol,
    rtol = rtol,
  }
end

---@param subject ropelab.ExplainCase
---@param options ropelab.CheckOptions
---@param accepted boolean whether the user's own criterion passes
---@return ropelab.Guess
---@return ropelab.Profile?
local function diagnose(subject, options, accepted)
  local arithmetic = options.arithmetic or "exact"
  local verdict, wrong = profile.mark(subject, { arithmetic = arithmetic })
  if verdict.ok and accepted then
    return { cause = "correct", finding = "The output is right.", advice = "Change nothing." }
  elseif verdict.ok then
    case.judge(subject, { atol = options.atol, rtol = options.rtol }, wrong)
    return needed_tolerance(subject, arithmetic), profile.of(wrong, subject.rope.layout)
  end
  local guess, fallback = leftovers.diagnose(subject, verdict, wrong)
  local level
  if not guess then
    guess, level = search.run(subject, verdict, arithmetic)
  end
  guess = merge(guess or fallback or UNKNOWN)
  if level and level ~= "exact" and level ~= arithmetic then
    guess.finding = ('%s It also needs the bound for arithmetic = "%s".'):format(
      guess.finding,
      level
    )
  end
  if accepted then
    guess.finding = "The tolerance hides an error. " .. guess.finding
  end
  return guess, profile.of(wrong, subject.rope.layout)
end

---@param rope ropelab.Rope
---@param x any
---@param y any
---@param options ropelab.CheckOptions
---@return ropelab.Explanation
local function explain(rope, x, y, options)
  ---@type any
  local result = reference.check(WHERE, rope, x, y, options)
  local which, placement = result.worst and result.worst.tensor or 1, {}
  for key in pairs(call.PLACES) do
    placement[key] = options[key]
  end
  local subject = {
    rope = rope,
    x = select(which, call.split(WHERE, "x", x)),
    y = select(which, call.split(WHERE, "y", y)),
    placement = placement,
    backward = options.backward,
  }
  local guess = { cause = "unknown", finding = "There is nothing to explain." }
  if result.worst then
    guess, result.where = diagnose(subject, options, result.ok)
    add_inputs(subject, result.worst)
  end
  for _, field in ipairs { "cause", "value", "finding", "advice", "code", "atol", "rtol" } do
    result[field] = guess[field]
  end
  result.changes = guess.changes or {}
  local count = subject.x:numel()
  return setmetatable(result, {
    __name = "explanation",
    __tostring = function()
      return text.render(result, verdicts.describe(result), count)
    end,
  })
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
