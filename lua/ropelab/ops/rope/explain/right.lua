-- What to say of a right output: the allowance that it needs, and what it left untested.
local case = require "ropelab.ops.rope.explain.case"
local measure = require "ropelab.ops.rope.explain.measure"
local merge = require("ropelab.base.tables").merge

local TRAITS = require("ropelab.base.dtype").TRAITS

local right = {}

-- What an angle may be off by at the fastest pair, for each position, in units of 2^-24.
local ANGLE_ERRORS = { exact = 0, f32_angles = 14, fast_math = 28, dtype = 14 }

---@param value number
---@return number # not below it, with two significant digits
local function round_up(value)
  return tonumber(("%.2g"):format(value * 1.05)) --[[@as number]]
end

---Fixed tolerances that cover the derived bound at every element of this output.
---@param subject ropelab.ExplainCase
---@param arithmetic ropelab.Arithmetic
---@return number atol
---@return number rtol
local function needed_tolerance(subject, arithmetic)
  local whole = case.normalise(subject)
  local farthest = whole and whole.positions:abs():max() or 0
  local share = (16 + ANGLE_ERRORS[arithmetic] * farthest) * 2 ^ -24
    + (arithmetic == "dtype" and 4 * TRAITS[subject.x.dtype].roundoff or 0)
  local largest = math.max(subject.rope.amplitude * subject.x:abs():max(), subject.y:abs():max())
  local underflow = subject.y.dtype == "f16" and 2 ^ -23 or 0
  return round_up(share * math.sqrt(2) * largest + underflow),
    round_up(TRAITS[subject.y.dtype].roundoff)
end

-- An angle that is off by this many unit roundoffs fails every bound.
local SURE = 16

---@param subject ropelab.ExplainCase
---@param other table changes to the plan
---@param criterion table
---@return number? # where the output would pass with those changes too: a position that would tell
local function what_would_test(subject, other, criterion)
  local rope = subject.rope
  local unlike = merge(subject, { rope = rope:with(merge(other, { amplitude = rope.amplitude })) })
  local own, others, widest = assert(case.spectrum(rope)), assert(case.spectrum(unlike.rope)), 0
  for pair, frequency in ipairs(own) do
    widest = math.max(widest, math.abs(frequency - others[pair]))
  end
  if widest > 0 and case.judge(unlike, criterion).ok then
    local angle = math.max(SURE * measure.roundoff(subject), 2 ^ -16, 4 * (criterion.rtol or 0))
    return math.max(1, 2 ^ math.ceil(math.log(angle / widest, 2)))
  end
end

---@param subject ropelab.ExplainCase
---@param criterion table
---@return string? # a warning
local function untested_scaling(subject, criterion)
  local scaling = subject.rope.scaling or {}
  local kind, seq_len = scaling.rope_type or scaling.type, case.plan_options(subject.rope).seq_len
  local trained = kind == "dynamic" and scaling.max_position_embeddings
    or scaling.long_factor
      and (scaling.original_max_position_embeddings or scaling.max_position_embeddings)
  if trained and (seq_len or 0) <= trained then
    local template =
      "the length is too small to test the scaling, which changes past a seq_len of %d"
    return template:format(trained)
  end
  local would = kind and what_would_test(subject, { scaling = false }, criterion)
  local what = "the scaling"
  if not would and scaling.factor then
    local doubled = { scaling = merge(scaling, { factor = 2 * scaling.factor }) }
    what, would = "the scaling's factor", what_would_test(subject, doubled, criterion)
  end
  local whole = would and case.normalise(subject)
  if whole and whole.positions:abs():max() >= would then
    return ("these inputs do not test %s"):format(what)
  end
  local template = "the positions are too small to test %s; positions of %d or more would"
  return would and template:format(what, would)
end

---@param subject ropelab.ExplainCase as the user gave it
---@param level ropelab.Level that the output needs
---@param options ropelab.CheckOptions
---@param result any the user's verdict, which gets any warning and tolerances
---@return ropelab.Guess
---@return table? # the bound that the output misses, if there is one
function right.describe(subject, level, options, result)
  local fixed = (options.atol or options.rtol) and { atol = options.atol, rtol = options.rtol }
  local needed = level.arithmetic --[[@as ropelab.Arithmetic]]
  local asked = { arithmetic = options.arithmetic == "auto" and needed or options.arithmetic }
  local meets = level.rank == 1 or (fixed and case.judge(subject, asked) or result).ok
  local criterion = result.ok and fixed or meets and asked or { arithmetic = needed }
  result.warnings[#result.warnings + 1] = untested_scaling(subject, criterion)
  if not meets then
    return { merge(level.fault, { finding = "The output is right. " .. level.fault.finding }) },
      asked
  elseif result.ok then
    return { { cause = "correct", finding = "The output is right.", advice = "Change nothing." } }
  end
  result.atol, result.rtol = needed_tolerance(subject, needed)
  local tight = {
    cause = "correct",
    finding = "The output is right: the tolerance is tighter than the arithmetic allows. Where a "
      .. "pair's two products nearly cancel, the result is small but its error is not.",
    advice = "Leave out atol and rtol to use the derived bound, or for these inputs give:",
    changes = {
      { option = "atol", value = result.atol, of = "check" },
      { option = "rtol", value = result.rtol, of = "check" },
    },
  }
  return { tight }, fixed or nil
end

return right
