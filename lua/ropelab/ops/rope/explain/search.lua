-- Finds the guess that reproduces every element of an output under the tightest bound.
local case = require "ropelab.ops.rope.explain.case"
local guesses = require "ropelab.ops.rope.explain.guesses"
local measure = require "ropelab.ops.rope.explain.measure"
local merge = require("ropelab.base.tables").merge
local native = require "ropelab.base.native"
local precision = require "ropelab.ops.rope.explain.precision"

local search = {}

local ARITHMETICS = { "exact", "f32_angles", "dtype" }
local CORNER = 8

---The first few rows of a case whose positions do not depend on its size.
---@param subject ropelab.ExplainCase
---@return ropelab.ExplainCase
local function corner(subject)
  local placement, x, y = subject.placement or {}, subject.x, subject.y
  if placement.positions or placement.cp or type(placement.offset) == "table" then
    return subject
  end
  for dim = 1, 3 do
    local length = math.min(x.shape[dim], CORNER)
    x, y = x:narrow(dim, 1, length), y:narrow(dim, 1, length)
  end
  local given = case.plan_options(subject.rope)
  return given.cos and #given.cos.shape > 2 and subject or merge(subject, { x = x, y = y })
end

---@param evidence ropelab.Evidence
---@param guess ropelab.Guess
---@param bound table
---@return boolean
local function passes(evidence, guess, bound)
  local change = guess.change or merge
  if guess.original then
    local changed = change(evidence.original)
    return case.judge(corner(changed), bound).ok and case.judge(changed, bound).ok
  end
  local sample = change(evidence.sample)
  -- At vast positions a loose bound passes anything, so it must first fail a spoiled output.
  return case.judge(sample, bound).ok
    and not case.judge(merge(sample, { y = sample.y * 1.05 }), bound).ok
    and case.judge(change(evidence.whole), bound).ok
end

---A guess may ask for what cannot be, such as a position outside the table. Then it is not right.
---@param evidence ropelab.Evidence
---@param guess ropelab.Guess
---@param arithmetic ropelab.Arithmetic
---@return boolean
local function reproduces(evidence, guess, arithmetic)
  native.last_status = 0
  local ran, result =
    pcall(passes, evidence, guess, merge({ arithmetic = arithmetic }, guess.bound or {}))
  local status = native.last_status
  if not ran and status ~= native.C.RL_ERROR_ARGUMENT then
    error(result, 0)
  end
  return ran and result
end

---@param evidence ropelab.Evidence
---@return ropelab.Guess[]
local function all_guesses(evidence)
  local all = {}
  for _, guessers in ipairs { precision.ALL, guesses.ALL } do
    for _, guesser in ipairs(guessers) do
      guesser(evidence, function(guess)
        all[#all + 1] = guess
      end)
    end
  end
  return all
end

---@param original ropelab.ExplainCase
---@param verdict ropelab.Verdict which failed
---@param arithmetic ropelab.Arithmetic that it was judged by
---@return ropelab.Guess?
---@return ropelab.Arithmetic? # under which the guess holds
function search.run(original, verdict, arithmetic)
  local whole = case.normalise(original)
  -- No guess changes the packed rows that are in no sequence, so none explains a fault in them.
  local judged = case.judge(whole, { arithmetic = arithmetic })
  if judged.mismatches < verdict.mismatches then
    return nil
  end
  local sample = case.sample(whole)
  local evidence =
    { original = original, whole = whole, sample = sample, seen = measure.sample(sample) }
  local share = judged.mismatches / (judged.count * whole.rope.rotary_dim / whole.rope.head_dim)
  ---@param candidates ropelab.Guess[]
  ---@param level ropelab.Arithmetic
  ---@return ropelab.Guess?
  local function first_to_reproduce(candidates, level)
    for _, guess in ipairs(candidates) do
      local applies = share >= (guess.least_share or 0)
        and (level == "exact" or not guess.exact_only)
      if applies and reproduces(evidence, guess, level) then
        return guess
      end
    end
  end

  local all = all_guesses(evidence)
  for _, level in ipairs(ARITHMETICS) do
    local found = first_to_reproduce({ precision.LOOSER[level] }, level)
      or first_to_reproduce(all, level)
    if found then
      return found, found ~= precision.LOOSER[level] and level or nil
    end
  end
  return (first_to_reproduce(precision.narrower(evidence), "dtype"))
end

return search
