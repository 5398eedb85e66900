-- Guesses that the output is a right rotation for other options than the user's.
local case = require "ropelab.ops.rope.explain.case"
local fit = require "ropelab.ops.rope.explain.fit"
local merge = require("ropelab.base.tables").merge

---@class ropelab.Guess
---@field cause ropelab.Cause
---@field value? number|string
---@field finding string what happened, in a sentence
---@field advice string what to change
---@field code? string the option that makes ropelab agree with the output
---@field changes? ropelab.Change[]
---@field change? fun(subject: ropelab.ExplainCase): ropelab.ExplainCase what it says was computed
---@field bound? table additions to the bound that it is judged by
---@field original? boolean `change` takes the case as the user gave it, not its normal form
---@field exact_only? boolean a looser bound would let it fit anything
---@field least_share? number of rotated elements that it must have made wrong

---@class ropelab.Evidence
---@field original ropelab.ExplainCase
---@field whole ropelab.ExplainCase
---@field sample ropelab.ExplainCase
---@field seen ropelab.Measurements

---@alias ropelab.Guesser fun(evidence: ropelab.Evidence, add: fun(guess: ropelab.Guess))

-- A fitted number may be this many standard errors from the truth, and must be further than that
-- from the plan's.
local ERRORS = 5
-- Its error may widen the bound, but by much less than careless rounding would.
local MAX_FIT_ALLOWANCE = { f64 = 2 ^ -20, f32 = 2 ^ -20, f16 = 2 ^ -13, bf16 = 2 ^ -10 }

local NO_SOURCE = { inv_freq = false, freqs = false, cos = false, sin = false, cos_sin = false }
local NO_FREQUENCIES = merge(NO_SOURCE, { base = false, scaling = false })

---@param changes table
---@return fun(subject: ropelab.ExplainCase): ropelab.ExplainCase
local function with_plan(changes)
  return function(subject)
    return merge(subject, { rope = subject.rope:with(changes) })
  end
end

---@param name string an option of a plan, which is also the cause
---@param value number|string
---@param rope ropelab.Rope
---@param changes? table further ones that go with it
---@return ropelab.Guess
local function plan_guess(name, value, rope, changes)
  local template = type(value) == "string" and "%q" or "%.12g"
  local shown = template:format(value)
  local expected = rope[name] and ", not " .. template:format(rope[name]) or ""
  return {
    cause = name,
    value = value,
    finding = ("The output was rotated with %s %s%s."):format(name, shown, expected),
    advice = "Change the kernel, or if it is right, give rl.rope:",
    code = ("%s = %s"):format(name, shown),
    changes = { { option = name, value = value, of = "plan" } },
    change = with_plan(merge(changes or {}, { [name] = value })),
  }
end

---@type ropelab.Guesser
local function pairing(evidence, add)
  local rope = evidence.whole.rope
  add(plan_guess("pairing", rope.pairing == "half" and "interleaved" or "half", rope))
end

---@type ropelab.Guesser
local function direction(evidence, add)
  local backward = not evidence.whole.backward
  add {
    cause = "direction",
    finding = ("The output is the %s rotation: its sines have the other sign."):format(
      backward and "backward" or "forward"
    ),
    advice = "Negate the kernel's sines, or if it is right, give the check:",
    code = "backward = " .. tostring(backward),
    changes = { { option = "backward", value = backward, of = "check" } },
    change = function(subject)
      return merge(subject, { backward = backward })
    end,
  }
end

---@param tensor ropelab.Tensor
---@param from string
---@param to string
---@return ropelab.Tensor # the same memory, taken to hold the same sizes in another order
local function reinterpret(tensor, from, to)
  local shape = {}
  for letter in to:gmatch "." do
    shape[#shape + 1] = tensor.shape[from:find(letter)]
  end
  return tensor:contiguous():view(shape)
end

---@type ropelab.Guesser
local function layout(evidence, add)
  local rope = evidence.original.rope
  local own = rope.layout
  for _, other in ipairs(own == "thd" and {} or { "bshd", "sbhd", "bhsd" }) do
    if other ~= own then
      local guess = merge(plan_guess("layout", other, rope), { original = true })
      add(guess)
      local advice = "Give the kernel the tensors' strides, or make the tensors in its layout:"
      add(merge(guess, {
        finding = ("The kernel took the memory of x and y to be in %s order, not %s."):format(
          other,
          own
        ),
        advice = advice,
        change = function(subject)
          local x, y = reinterpret(subject.x, own, other), reinterpret(subject.y, own, other)
          return merge(guess.change(subject), { x = x, y = y })
        end,
      }))
      add(merge(guess, {
        finding = ("The values are right, but y was written in %s order, not %s."):format(
          other,
          own
        ),
        advice = advice,
        change = function(subject)
          local y = case.as_bshd(reinterpret(subject.y, own, other), other)
          return merge(subject, { y = case.as_bshd(y, own) }) -- the swap is its own inverse
        end,
      }))
    end
  end
end

---@type ropelab.Guesser
local function offset(evidence, add)
  local placement = evidence.original.placement or {}
  local given = placement.offset or 0
  local is_scalar = type(given) == "number" and not placement.positions
  local name = placement.positions and "positions" or "offset"
  for _, shift in ipairs(fit.shifts(evidence.seen)) do
    local way = shift > 0 and "later" or "earlier"
    add {
      cause = "offset",
      exact_only = math.abs(shift) > 2 ^ 21, -- f32 angles are then off by a radian
      value = is_scalar and given + shift or shift,
      finding = ("Every token was rotated as if it stood %d %s."):format(math.abs(shift), way),
      advice = "Change the kernel's positions, or if they are right, give the call:",
      code = is_scalar and ("offset = %d"):format(given + shift)
        or ("%s = %s %s %d"):format(name, name, shift > 0 and "+" or "-", math.abs(shift)),
      changes = is_scalar and { { option = "offset", value = given + shift, of = "call" } } or nil,
      change = function(subject)
        return merge(subject, { positions = subject.positions + shift })
      end,
    }
  end
end

---@type ropelab.Guesser
local function rotary_dim(evidence, add)
  local rope, seen = evidence.whole.rope, evidence.seen
  -- A slow pair may turn too little to change a value, so the width may pass the last change.
  local least = math.max(2, 2 * math.ceil((seen.last_changed - rope.rotary_offset) / 2))
  local widths = {}
  for width = least, rope.head_dim - rope.rotary_offset, 2 do
    widths[#widths + 1] = width ~= rope.rotary_dim and width or nil
  end
  for _, width in ipairs(widths) do
    add(plan_guess("rotary_dim", width, rope))
  end
  for _, width in ipairs(widths) do
    if width < rope.rotary_dim and rope.base then
      local kept =
        { inv_freq = { unpack(seen.frequencies, 1, width / 2) }, amplitude = rope.amplitude }
      local guess = plan_guess("rotary_dim", width, rope, merge(NO_FREQUENCIES, kept))
      guess.finding = guess.finding .. " Its frequencies are the first of the wider plan's."
      guess.code = ("%s, inv_freq = rope:inv_freq():narrow(1, 1, %d)"):format(guess.code, width / 2)
      add(guess)
    end
  end
end

---Adds round values near a fitted one, then the value itself with an allowance for its error.
---@param evidence ropelab.Evidence
---@param add fun(guess: ropelab.Guess)
---@param guess_at fun(value: number): ropelab.Guess
---@param value number
---@param error number relative
---@param leverage number how much of a pair's size a relative change of the value moves
local function add_fitted(evidence, add, guess_at, value, error, leverage)
  for _, rounded in ipairs(fit.round_values(value, 2 * ERRORS * error * value)) do
    add(guess_at(rounded))
  end
  local shown = fit.round_values(value, error * value / 2)[1] or value
  local allowance = math.min(MAX_FIT_ALLOWANCE[evidence.whole.y.dtype], ERRORS * error * leverage)
  add(merge(guess_at(shown), { bound = { pair_rtol = allowance } }))
end

---@type ropelab.Guesser
local function amplitude(evidence, add)
  local rope = evidence.whole.rope
  local factor, error = fit.amplitude(evidence.seen)
  if factor > ERRORS * error and math.abs(factor - 1) > ERRORS * error then
    add_fitted(evidence, add, function(value)
      return plan_guess("amplitude", value, rope)
    end, factor * rope.amplitude, error / factor, 1)
  end
end

---@type ropelab.Guesser
local function base(evidence, add)
  local rope, seen = evidence.whole.rope, evidence.seen
  local scaling, pairs_count = rope.scaling or {}, rope.rotary_dim / 2
  local kind, scales = scaling.rope_type or scaling.type, {}
  -- These two move their bands with the base, but leave the fastest pairs alone.
  local usable = (kind == "yarn" or kind == "llama3") and math.ceil(pairs_count / 5) + 1
    or pairs_count
  for pair = 1, math.min(usable, pairs_count) do
    scales[pair] = rope.base and seen.frequencies[pair] * rope.base ^ ((pair - 1) / pairs_count)
      or 1
  end
  local value, error, steepest = fit.base(seen, scales)
  -- Frequencies rounded to f32 can pass for a base that is a few parts in a million away.
  if value and math.abs(value / (rope.base or 0) - 1) > math.max(ERRORS * error, 1e-5) then
    add_fitted(evidence, add, function(candidate)
      return plan_guess("base", candidate, rope, NO_SOURCE)
    end, value, error, steepest)
  end
end

---No cause names these, but a reader should hear of them.
---@type ropelab.Guesser
local function scaling_ignored(evidence, add)
  local rope = evidence.whole.rope
  for _, gain in ipairs(rope.scaling and { 1, rope.amplitude } or {}) do
    add {
      cause = "unknown",
      finding = "The output is the rotation without the plan's scaling of frequencies.",
      advice = "Give the kernel the scaled frequencies:",
      code = "inv_freq = rope:inv_freq()",
      change = with_plan { scaling = false, amplitude = gain },
    }
  end
end

return {
  NO_FREQUENCIES = NO_FREQUENCIES,
  ---@type ropelab.Guesser[]
  ALL = { pairing, direction, layout, offset, rotary_dim, amplitude, base, scaling_ignored },
}
