-- When there are enough samples. A rule is asked after each round, until the budget runs out.
-- Round 1 starts it afresh.
local paired = require "ropelab.timing.paired"
local stats = require "ropelab.timing.stats"

local stopping = {}

---@alias ropelab.StoppingRule fun(trials: ropelab.Trial[], round: integer): boolean

local MIN_PRECISE_ROUNDS = 10
-- Judging precision sorts the samples, so it happens only when they have grown by this factor.
local JUDGE_GROWTH = 1.25

---@param trials ropelab.Trial[]
---@param precision number
---@return boolean
local function medians_precise(trials, precision)
  for _, trial in ipairs(trials) do
    if not trial.failed and stats.uncertainty(stats.sorted(trial.samples)) > precision then
      return false
    end
  end
  return true
end

---@param trials ropelab.Trial[]
---@param baseline ropelab.Trial
---@param plan ropelab.TimingPlan
---@return boolean
local function ratios_settled(trials, baseline, plan)
  for _, trial in ipairs(trials) do
    if not (trial.failed or baseline.failed or trial.candidate.is_yardstick) then
      local found = paired.compare(trial.samples, baseline.samples, plan.same_within)
      if found.verdict == "unresolved" or found.high / found.ratio > 1 + plan.precision then
        return false
      end
    end
  end
  return true
end

---Stops once every median is precise.
---@param plan ropelab.TimingPlan
---@return ropelab.StoppingRule
function stopping.on_medians(plan)
  local judge_at = MIN_PRECISE_ROUNDS
  return function(trials, round)
    judge_at = round == 1 and MIN_PRECISE_ROUNDS or judge_at
    if round < judge_at then
      return false
    end
    judge_at = round * JUDGE_GROWTH
    return medians_precise(trials, plan.precision)
  end
end

---Stops once every ratio is precise and has a verdict. It looks only as often as the intervals
---allow for.
---@param plan ropelab.TimingPlan
---@param baseline integer the baseline's place among the trials
---@param with_medians? boolean wait for precise medians too
---@return ropelab.StoppingRule
function stopping.on_ratios(plan, baseline, with_medians)
  local look_at = paired.FIRST_LOOK
  return function(trials, round)
    look_at = round == 1 and paired.FIRST_LOOK or look_at
    if round < look_at or look_at > paired.LAST_LOOK then
      return false
    end
    look_at = 2 * look_at
    return ratios_settled(trials, trials[baseline], plan)
      and (not with_medians or medians_precise(trials, plan.precision))
  end
end

return stopping
