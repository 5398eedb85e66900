-- Faults that treat every token and pair alike: the direction, a second rotation, and the gain.
local case = require "ropelab.ops.rope.explain.case"
local fault = require "ropelab.ops.rope.explain.fault"
local fit = require "ropelab.ops.rope.explain.fit"
local measure = require "ropelab.ops.rope.explain.measure"
local merge = require("ropelab.base.tables").merge
local plan = require "ropelab.ops.rope.plan"
local spectra = require "ropelab.ops.rope.explain.spectra"

local uniform = {}

---@param backward boolean
---@return ropelab.Fault
function uniform.direction(backward)
  local finding = "The output is the %s rotation: its sines have the other sign."
  return {
    cause = "direction",
    finding = finding:format(backward and "backward" or "forward"),
    advice = "Negate the kernel's sines, or if it is right, give the check:",
    changes = { { option = "backward", value = backward, of = "check" } },
    change = function(subject)
      return merge(subject, { backward = backward })
    end,
  }
end

---@type ropelab.Fault
uniform.TWICE = {
  cause = "twice",
  repeats = true,
  fitted = true,
  finding = "The input was rotated twice: every angle is doubled.",
  advice = "Rotate once. Look for a cache of rotated keys, or a call in place that runs again.",
  change = function(subject)
    local rope, given = subject.rope, plan.tables(subject.rope)
    local changes = { amplitude = rope.amplitude ^ 2 }
    changes.xpos = rope.xpos and merge(rope.xpos, { center = 2 * rope.xpos.center })
    if given and given.freqs then
      changes.freqs = given.freqs * 2
    elseif given then
      local half, f32 = rope.rotary_dim / 2, { dtype = "f32" }
      local cos = (given.cos or given.cos_sin:narrow(2, 1, half)):to(f32)
      local sin = (given.sin or given.cos_sin:narrow(2, half + 1, half)):to(f32)
      changes.cos, changes.sin, changes.cos_sin = cos * cos - sin * sin, cos * sin * 2, false
    end
    local positions = given and subject.positions or subject.positions * 2
    return merge(subject, { rope = rope:with(changes), positions = positions })
  end,
}

---@param rope ropelab.Rope
---@return ropelab.Fault[]
function uniform.xpos_faults(rope)
  local xpos = rope.xpos
  if not xpos then
    return {}
  end
  local swapped = { xpos = merge(xpos, { scale_base = -xpos.scale_base }) }
  return {
    fault.of_plan("amplitude", { xpos = false }, { finding = "xPos's gains were left out." }),
    fault.of_plan("amplitude", swapped, { finding = "xPos's gains for Q and K were swapped." }),
  }
end

---Wraps `try`, so that each guess also gets the gain that was measured, if it needs it.
---@param sample ropelab.ExplainCase
---@param turns ropelab.Turns beyond the plan's answer
---@param try ropelab.Try
---@return ropelab.Try
function uniform.with_gain(sample, turns, try)
  local own = sample.rope.amplitude
  local gain, error = own * turns.gain, turns.gain_error
  local close = 2 * measure.roundoff(sample) + 8 * error + 2 ^ -8
  local scalings
  return function(guess)
    local guessed = case.if_possible(fault.apply, guess, sample)
    if not guessed then
      return nil
    end
    local amplitude = guessed.rope.amplitude
    local distance = math.abs(gain / amplitude - 1)
    local rank = (distance <= close or sample.rope.xpos) and try(guess) or nil
    if rank == 1 or distance <= 5 * error then
      return rank
    elseif amplitude ~= own and math.abs(gain / own - 1) <= close then
      local kept = { cost = 0.1, finding = "The amplitude is still the plan's.", cause = "scaling" }
      return try(fault.plus(guess, fault.of_option("amplitude", own, guessed.rope, kept))) or rank
    end
    scalings = scalings or spectra.of_gain(sample.rope, gain, error)
    for _, scaled in ipairs(amplitude == own and scalings or {}) do
      rank = try(fault.plus(guess, scaled)) or rank
    end
    for _, round in ipairs(fit.round_values(gain, error)) do
      local fields = { cost = round.cost, fitted = true, rough = round.rough }
      if round.value ~= amplitude then
        rank = try(
          fault.plus(guess, fault.of_option("amplitude", round.value, guessed.rope, fields))
        ) or rank
      end
    end
    return rank
  end
end

return uniform
