-- Finds the guess that assumes least, reproduces every element, and leaves no systematic error.
local case = require "ropelab.ops.rope.explain.case"
local factor = require "ropelab.ops.rope.explain.factor"
local fault = require "ropelab.ops.rope.explain.fault"
local formulas = require "ropelab.ops.rope.explain.formulas"
local frames = require "ropelab.ops.rope.explain.frames"
local measure = require "ropelab.ops.rope.explain.measure"
local merge = require("ropelab.base.tables").merge
local plan = require "ropelab.ops.rope.plan"
local rounding = require "ropelab.ops.rope.explain.rounding"

local TRAITS = require("ropelab.base.dtype").TRAITS

---A guess that holds on the sample.
---@class ropelab.HeldGuess
---@field [integer] ropelab.Fault
---@field subject ropelab.ExplainCase the sample, as the guess has it
---@field level ropelab.Level the tightest at which it holds
---@field holds? boolean whether it holds on the whole too
---@field rivals? ropelab.Fault[] other causes that the data cannot tell from it

local search = {}

local THOROUGH_FRAMES, MOST_VERIFIED = 4, 8
-- A dearer guess must mend this many elements for each unit of its extra cost, or else shrink the
-- squared errors by this factor. Fewer turned pairs than this cannot rule out rounded tables.
local LEAST_MENDED, LEAST_SHRINK, LEAST_TURNED = 8, 2, 24
local LEAST_SHRINK_OF_ANGLES = 4
-- Fewer tokens than this would fit some three faults by chance.
local TOKENS_FOR_THREE = 8

---@param guess ropelab.Guess
---@param subject ropelab.ExplainCase
---@param level ropelab.Level
---@return table
function search.bound(guess, subject, level)
  -- A fitted number's error widens the bound, but by much less than careless rounding would.
  local roundoff = measure.roundoff(subject)
  local slack = fault.any(guess, "rough") and math.max(roundoff / 4, 2 ^ -20) or 0
  local of_pair = level.bound.steps and { steps = false, arithmetic = "f32_angles" } or {}
  if fault.any(guess, "repeats") then
    local pair_rtol = slack + 1.5 * roundoff + 6 * (level.roundoff or 0) + 2 ^ -20
    return merge(level.bound, of_pair, { pair_rtol = pair_rtol })
  elseif slack > 0 and fault.cost(guess) >= fault.FREE then -- every pair's angle has an error
    return merge(level.bound, of_pair, { pair_rtol = (level.bound.pair_rtol or 0) + 2 * slack })
  end
  return merge(level.bound, { pair_rtol = (level.bound.pair_rtol or 0) + slack })
end

---@param guess ropelab.Guess
---@param subject ropelab.ExplainCase as the guess has it
---@param level ropelab.Level
---@return boolean
local function holds_at(guess, subject, level)
  return (level.rank == 1 or not fault.any(guess, "exact_only"))
    and (level.arithmetic ~= nil or not fault.any(guess, "repeats"))
    and case.judge(subject, search.bound(guess, subject, level)).ok
end

---At vast positions a loose bound passes anything, so it counts only if it fails this.
---@param subject ropelab.ExplainCase
---@return ropelab.ExplainCase
local function spoil(subject)
  local y = subject.y:to({ dtype = "f64" }):clone()
  local slice = y:narrow(4, subject.rope.rotary_offset + 1, subject.rope.rotary_dim)
  slice:copy(slice * 1.5)
  return merge(subject, { y = y })
end

---@param guess ropelab.Guess
---@param sample ropelab.ExplainCase
---@param levels ropelab.Level[]
---@return ropelab.HeldGuess?
local function candidate_of(guess, sample, levels)
  local subject, told = fault.apply(guess, sample)
  if not (subject and told) or fault.is_redundant(guess) then
    return nil
  elseif #guess > 2 and sample.x.shape[2] < TOKENS_FOR_THREE then
    return nil
  end
  for i, one in ipairs(guess) do
    guess[i] = merge(one, { cost = told[i].cost })
  end
  for _, level in ipairs(measure.fits_roughly(subject) and levels or {}) do
    if holds_at(guess, subject, level) and rounding.is_believable(level, subject) then
      local is_empty = (#guess > 0 or level.rank > 1) and holds_at(guess, spoil(subject), level)
      return not is_empty and merge(guess, { subject = subject, level = level }) or nil
    end
  end
end

---Whether two candidates' answers differ by more than rounding could shift them all alike: by fast
---math's frequencies, and by tables with this unit roundoff.
---@param candidate ropelab.HeldGuess
---@param other ropelab.HeldGuess
---@param roundoff number
---@return boolean
local function differ(candidate, other, roundoff)
  local subject = merge(other.subject, { y = case.answer(candidate.subject) })
  return not case.judge(subject, { arithmetic = "fast_math" }).ok
    and not (roundoff > 0 and case.judge(subject, { steps = 0, pair_rtol = 1.25 * roundoff }).ok)
end

---Whether a guess finds a systematic error that a cheaper one leaves beneath its rounding.
---@param dearer ropelab.HeldGuess
---@param cheaper ropelab.HeldGuess
---@return boolean
local function beats(dearer, cheaper)
  if dearer.level.rank > cheaper.level.rank then
    return false
  end
  local fitted, roundoff =
    fault.any(dearer, "fitted"), cheaper.level.roundoff or cheaper.level.bias or 0
  if roundoff == 0 and dearer.level.rank > 1 then
    -- The errors of f32 angles are systematic too, so a small shift or base removes some of them.
    local gain = measure.misfit(cheaper.subject) - measure.misfit(dearer.subject)
    local is_within = dearer.level.rank == cheaper.level.rank and not differ(dearer, cheaper, 0)
    if is_within or gain < math.log(LEAST_SHRINK_OF_ANGLES) then
      return false
    end
  end
  if dearer.level.rank < cheaper.level.rank then
    local mended = case.judge(cheaper.subject, search.bound(dearer, dearer.subject, dearer.level))
    local _, given = next(plan.tables(cheaper.subject.rope) or {})
    local turned = measure.turned(cheaper.subject)
    local unseen = turned < LEAST_TURNED and roundoff or cheaper.level.bias or 0
    unseen = math.max(unseen, given and TRAITS[given.dtype].roundoff or 0)
    local extra = math.max(fault.cost(dearer) - fault.cost(cheaper), 1 / LEAST_MENDED)
    -- Careless rounding would have spoiled some of this many elements, whatever the guess.
    local is_clean = not fitted and turned * cheaper.subject.x.shape[3] >= 2 * LEAST_MENDED
    extra = is_clean and roundoff > 0 and extra <= 1.2 and 1 / LEAST_MENDED or extra
    if
      mended.mismatches >= LEAST_MENDED * extra and (not fitted or differ(dearer, cheaper, unseen))
    then
      return true
    end
  end
  return dearer.subject.x:numel() >= 64 * LEAST_MENDED
    and measure.misfit(cheaper.subject) - measure.misfit(dearer.subject) > math.log(LEAST_SHRINK)
    and (not fitted or differ(dearer, cheaper, roundoff))
end

---@param candidates ropelab.HeldGuess[] the cheapest first
---@return integer
local function choose(candidates)
  local best = 1
  for i = 2, #candidates do
    best = beats(candidates[i], candidates[best]) and i or best
  end
  return best
end

---A sample may need less allowance than the whole, so the level may rise.
---@param candidate ropelab.HeldGuess
---@param whole ropelab.ExplainCase
---@param levels ropelab.Level[]
---@return ropelab.HeldGuess? # as it holds on every element, and with what the whole adds to it
local function verify(candidate, whole, levels)
  local subject, told = fault.apply(candidate, whole)
  for _, one in ipairs(told or {}) do
    subject = one.finding and subject -- a fault that the whole does not show is none
  end
  for rank = candidate.level.rank, subject and #levels or 0 do
    local level = levels[rank]
    ---@cast subject -nil
    if rounding.is_believable(level, candidate.subject) and holds_at(candidate, subject, level) then
      return merge(assert(told), { subject = candidate.subject, level = level, holds = true })
    end
  end
end

---@param sample ropelab.ExplainCase
---@param levels ropelab.Level[]
---@return ropelab.HeldGuess[] # the cheapest first
local function gather(sample, levels)
  local candidates, cheapest = {}, math.huge
  ---@param before ropelab.Guess
  ---@return ropelab.Try
  local function trier(before)
    return function(guess)
      local found =
        case.if_possible(candidate_of, fault.plus(before, unpack(guess)), sample, levels)
      if found then
        candidates[#candidates + 1], cheapest = found, math.min(cheapest, fault.cost(found))
        return found.level.rank
      end
    end
  end
  for i, frame in ipairs(frames.find(sample)) do
    local thorough = i <= THOROUGH_FRAMES
      and fault.cost(frame) + 1 < cheapest + (#frame == 0 and 2 or 0)
    if fault.cost(frame) < cheapest + 1.5 then
      factor.propose(assert(fault.apply(frame, sample)), trier(frame), thorough)
    end
  end
  local try = trier {}
  if not (candidates[1] and candidates[1].level.rank == 1) then
    for _, one in ipairs(fault.plus(rounding.of_angles(sample.rope), unpack(formulas))) do
      try { one }
    end
    for _, guess in ipairs(frames.mislaid_tables(sample.rope)) do
      try(guess)
    end
  end
  return fault.cheapest_first(candidates) --[[@as ropelab.HeldGuess[] ]]
end

---Other causes that fit as well as the chosen one, as they may where there are few tokens.
---@param chosen ropelab.HeldGuess
---@param candidates ropelab.HeldGuess[]
---@param whole ropelab.ExplainCase
---@param levels ropelab.Level[]
---@return ropelab.Fault[]
local function rivals_of(chosen, candidates, whole, levels)
  local rivals, seen = {}, {}
  for _, one in ipairs(chosen) do
    seen[one.cause] = true
  end
  for _, other in ipairs(#chosen > 0 and candidates or {}) do
    local new, repeated = nil, {}
    for i, one in ipairs(other) do
      new, repeated[one.cause] = new or not seen[one.cause] and i or nil, true
    end
    local replaces = false -- one that only adds a cause is no alternative
    for _, one in ipairs(chosen) do
      replaces = replaces or not repeated[one.cause]
    end
    local is_near = new and replaces and fault.cost(other) < fault.cost(chosen) + 0.5
    if is_near and not beats(chosen, other) then
      local rival = case.if_possible(verify, other, whole, levels)
      seen[other[new].cause] = true
      rivals[#rivals + 1] = rival and rival.level.rank <= chosen.level.rank and rival[new] or nil
    end
  end
  return rivals
end

---@param whole ropelab.ExplainCase in the normal form
---@param sample ropelab.ExplainCase
---@param levels ropelab.Level[]
---@return ropelab.HeldGuess? # one that holds on the whole, or else the best on the sample
function search.run(whole, sample, levels)
  local candidates, first = gather(sample, levels), nil
  for _ = 1, math.min(#candidates, MOST_VERIFIED) do
    local best = table.remove(candidates, choose(candidates))
    local found = case.if_possible(verify, best, whole, levels)
    if found then
      found.rivals = rivals_of(found, candidates, whole, levels)
      return found
    end
    first = first or best
  end
  return first
end

return search
