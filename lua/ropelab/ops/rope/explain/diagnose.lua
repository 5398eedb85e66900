-- From one output to its faults, and the rounding beneath them.
local case = require "ropelab.ops.rope.explain.case"
local fault = require "ropelab.ops.rope.explain.fault"
local grids = require "ropelab.ops.rope.explain.grids"
local layouts = require "ropelab.ops.rope.explain.layouts"
local leftovers = require "ropelab.ops.rope.explain.leftovers"
local merge = require("ropelab.base.tables").merge
local plan = require "ropelab.ops.rope.plan"
local profile = require "ropelab.ops.rope.explain.profile"
local rounding = require "ropelab.ops.rope.explain.rounding"
local search = require "ropelab.ops.rope.explain.search"

---@class ropelab.Diagnosis
---@field faults ropelab.Guess empty for a right output
---@field level ropelab.Level the rounding beneath them
---@field rivals? ropelab.Fault[] that fit as well

local UNKNOWN = {
  cause = "unknown",
  finding = "No known mistake reproduces the output.",
  advice = "Start from where the mismatches are, and compare with the right answer:",
  code = "want = rope:reference(x, options)",
}

-- An f32 angle's error reaches all the heads alike, so none is this far past the exact bound alone.
local LONE_SHARE = 8

---@param found ropelab.HeldGuess
---@param ... ropelab.Fault further ones
---@return ropelab.Diagnosis
local function conclude(found, ...)
  local faults, level = fault.plus(found, ...), found.level
  faults[#faults + 1] = not level.arithmetic and level.fault or nil
  return { faults = faults, level = level, rivals = found.rivals }
end

---@param guess ropelab.Guess
---@return ropelab.Guess # without the faults that have a free number for each token or pair
local function named_part(guess)
  local named = {}
  for _, one in ipairs(guess) do
    named[#named + 1] = (one.cost or 1) < fault.FREE and one or nil
  end
  return named
end

---What a guess leaves wrong may never have been written. A few tokens may need more allowance for
---their angles than the sample's did.
---@param guess ropelab.Guess
---@param level ropelab.Level
---@param subject ropelab.ExplainCase
---@param levels ropelab.Level[]
---@return ropelab.Diagnosis?
local function with_leftovers(guess, level, subject, levels)
  local guessed, told = case.if_possible(fault.apply, guess, subject)
  for rank = level.rank, guessed and #levels or 0 do
    local looser = levels[rank]
    local is_usual = looser == level or looser.arithmetic and looser.arithmetic ~= "fast_math"
    local bound = search.bound(guess, guessed, looser)
    local left = is_usual and case.if_possible(leftovers.diagnose, guessed, bound)
    if left then
      return conclude(merge(told, { level = looser }), left)
    end
  end
end

---Faults in which token is which, that the normal form cannot express.
---@param original ropelab.ExplainCase
---@param levels ropelab.Level[]
---@return ropelab.Diagnosis? # the one that assumes least
local function in_another_layout(original, levels)
  local best
  for _, layout in ipairs(fault.plus(grids.of(original), unpack(layouts.of(original.rope)))) do
    local relaid = case.if_possible(fault.apply, { layout }, original)
    local whole = relaid and case.if_possible(case.normalise, relaid)
    local found = whole and search.run(whole, case.sample(whole), levels)
    if found and found.holds and fault.cost(found) + 1 < fault.FREE then
      table.insert(found, 1, layout)
      best = (not best or fault.cost(found) < fault.cost(best)) and found or best
      if #found == 1 then
        break
      end
    end
  end
  return best and conclude(best)
end

---@param whole ropelab.ExplainCase
---@param level ropelab.Level
---@param levels ropelab.Level[]
---@return ropelab.Diagnosis? # if some heads are right
local function in_some_heads(whole, level, levels)
  local _, wrong = profile.mark(whole, level.bound)
  local counts, heads = wrong:sum({ 1, 2, 4 }):totable(), {}
  wrong:free()
  for head, count in ipairs(counts) do
    heads[#heads + 1] = count > 0 and head - 1 or nil
  end
  if #heads == 0 or #heads == #counts or plan.has_head_angles(whole.rope) then
    return nil
  end
  local part = merge(whole, { x = case.pick(whole.x, 3, heads), y = case.pick(whole.y, 3, heads) })
  local found = search.run(part, case.sample(part), levels)
  local diagnosis = found and found.holds and found[1] and conclude(found)
    or { faults = { UNKNOWN }, level = level }
  for i, one in ipairs(diagnosis.faults) do -- no option would make the other heads pass too
    diagnosis.faults[i] = {
      cause = one.cause,
      value = one.value,
      finding = one.finding,
      is_local = true,
      advice = "Look at how the kernel indexes its heads.",
    }
  end
  return diagnosis
end

---@param guess ropelab.HeldGuess that holds on the sample, but not on the whole
---@return ropelab.Fault
local function nearly(guess)
  local findings = { UNKNOWN.finding, "This fits a sample of it, but not all:" }
  for _, one in ipairs(guess) do
    findings[#findings + 1] = one.finding
  end
  return merge(UNKNOWN, { finding = findings[3] and table.concat(findings, " ") or nil })
end

---Whether the plan's own mismatches are too few for any rounding, or in tokens with no position.
---No guess could explain either.
---@param original ropelab.ExplainCase
---@param whole ropelab.ExplainCase
---@param exact ropelab.Verdict
---@return boolean
local function is_stray(original, whole, exact)
  local is_wide = original.y.dtype == "f32" or original.y.dtype == "f64"
  return is_wide and exact.mismatches < whole.x.shape[3] and exact.worst.share > LONE_SHARE
    or whole.x:numel() < exact.count
      and case.judge(whole, { arithmetic = "exact" }).mismatches < exact.mismatches
end

---@param original ropelab.ExplainCase as the user gave it
---@param is_exact boolean it is known to meet the tightest bound
---@return ropelab.Diagnosis
local function diagnose(original, is_exact)
  local levels = rounding.levels(original)
  local exact = not is_exact and case.judge(original, levels[1].bound)
  if not exact or exact.ok then
    return { faults = {}, level = levels[1] }
  end
  local identity, whole = leftovers.identity(original), case.normalise(original)
  if identity or not whole then
    local found = identity or leftovers.diagnose(original, levels[1].bound)
    return { faults = { found or UNKNOWN }, level = levels[1] }
  end
  local sample = case.sample(whole, leftovers.written_tokens(whole))
  local found = not is_stray(original, whole, exact) and search.run(whole, sample, levels) or nil
  local named = named_part(found or {})
  if found and found.holds and #named == #found then
    return conclude(found)
  end
  -- A name is better than a list of numbers, so the other names come before any such list.
  local level = found and #named == #found and found.level or rounding.settle(levels, sample)
  level = found and named[1] and found.level or level
  local diagnosis = with_leftovers(named, level, named[1] and whole or original, levels)
  if not diagnosis and exact.nonfinite == 0 then
    diagnosis = (not found or found.holds) and in_another_layout(original, levels) or nil
    diagnosis = diagnosis
      or found and found.holds and conclude(found)
      or in_some_heads(whole, level, levels)
  end
  return diagnosis or { faults = { found and nearly(found) or UNKNOWN }, level = level }
end

return diagnose
