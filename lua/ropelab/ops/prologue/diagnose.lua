-- Names what a wrong prologue did instead. A name is given only if, under it, all of the tensor's
-- outputs pass.
local dtypes = require "ropelab.base.dtype"
local elementwise = require "ropelab.tensor.elementwise"
local guesses = require "ropelab.ops.prologue.guesses"
local if_unwritten = require "ropelab.ops.prologue.unwritten"
local judge = require "ropelab.ops.prologue.judge"
local merge = require("ropelab.base.tables").merge
local reference = require "ropelab.ops.prologue.reference"
local validate = require "ropelab.base.validate"

---@class ropelab.PrologueCause
---@field cause string
---@field value? number|string
---@field finding string

local LOOSER = { exact = { "f32_angles", "dtype" }, f32_angles = { "dtype" }, dtype = {} }
local ROUNDINGS = {
  f32_angles = 'It is within the bound for "f32_angles", which allows angles formed in f32.',
  dtype = 'It is within the bound for "dtype" arithmetic, which allows the roundings of eager '
    .. "PyTorch. That bound also hides small faults, such as N - 1 for N.",
}
-- Right results stay within this share of a looser bound. A guess that needs more fits by chance.
local LOOSER_SHARE = 0.5
-- A fault of the norm can give these too.
local NOT_OF_THE_ROTATION = validate.set {
  "correct",
  "unknown",
  "amplitude",
  "nonfinite",
  "f32_angles",
  "fast_math",
  "low_precision_math",
}

---@param rows ropelab.Rows
---@param guess ropelab.PrologueGuess|{}
---@param arithmetic string
---@param share number of the bound that may be used
---@return boolean
local function holds(rows, guess, arithmetic, share)
  for _, judged in ipairs(judge.pair_up(guesses.suppose(rows, guess), arithmetic)) do
    judged.slack = judged.slack * share
    if not judge.output(guess.amend and guess.amend(judged) or judged).ok then
      return false
    end
  end
  return true
end

---RoPE wants the very bits of a channel that passes through, so those are taken from the output.
---@param rows ropelab.Rows
---@param out ropelab.Tensor
---@return ropelab.Tensor
local function before_rotation(rows, out)
  local unrotated = guesses.suppose(rows, {})
  unrotated.rope = nil
  local normed, got = reference.forward(unrotated, "exact"), out:to { dtype = "f64" }
  local allowed = normed.slack + normed.want:abs() * dtypes.TRAITS[out.dtype].roundoff
  local passes_through = (got - normed.want):abs():le(allowed):reshape({ -1, rows.width }):min(1)
  return elementwise.where(passes_through:gt(0), got, normed.want)
end

---With the norm taken as right, what remains is a RoPE, which has an explanation of its own.
---@param rows ropelab.Rows
---@return ropelab.PrologueCause?
local function in_rotation(rows)
  local out = rows.call.t[rows.names.out]
  if
    not (rows.rope and out)
    or rows.is_after
    or rows:scale "scale"
    or dtypes.size(out.dtype) == 1
  then
    return nil
  end
  local found = rows.rope:explain(before_rotation(rows, out), out, rows.call.places)
  if found.ok or NOT_OF_THE_ROTATION[found.cause] then
    return nil
  elseif found.cause == "unwritten" or found.cause == "truncation" then
    return { cause = found.cause, finding = found.finding }
  end
  local finding = "The norm is right, and the rotation is not. " .. found.finding
  return { cause = "rotation", value = found.cause, finding = finding }
end

---@param rows ropelab.Rows of a tensor with a wrong output
---@param wrong ropelab.Judged that output
---@param arithmetic string under which it failed
---@return ropelab.PrologueCause
return function(rows, wrong, arithmetic)
  local list = guesses.list(rows, wrong)
  for _, guess in ipairs(list) do
    if holds(rows, guess, arithmetic, 1) then
      return guess
    end
  end
  for _, looser in ipairs(LOOSER[arithmetic]) do
    local is_within = holds(rows, {}, looser, 1)
    for _, guess in ipairs(list) do
      if (guess.is_systematic or not is_within) and holds(rows, guess, looser, LOOSER_SHARE) then
        local rest = (' Apart from that, it is right for arithmetic = "%s".'):format(looser)
        return merge(guess, { finding = guess.finding .. rest })
      end
    end
    if is_within then
      return { cause = "rounding", value = looser, finding = ROUNDINGS[looser] }
    end
  end
  return if_unwritten(rows, wrong)
    or in_rotation(rows)
    or { cause = "unknown", finding = "No known mistake explains it." }
end
