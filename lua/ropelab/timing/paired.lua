-- The ratio of two functions' times, from samples taken in the same rounds.
--
-- Dividing within a round cancels drift. The rounds are then cut into a few consecutive blocks, and
-- only the blocks' medians count: that allows for outliers, and for noise that lasts several
-- rounds. The interval is Student's, over those medians.
local stats = require "ropelab.timing.stats"

local paired = {}

-- A race may stop early at FIRST_LOOK rounds, and at each doubling up to LAST_LOOK: nine looks.
paired.FIRST_LOOK, paired.LAST_LOOK = 12, 12 * 2 ^ 8

-- Student's t by degrees of freedom. Each look and the end of the budget is a chance to be wrong,
-- so those ten share the 5%. A race that ends before its first look had only one chance.
local T_95 = { 12.706, 4.303, 3.182, 2.776 }
local T_99_5 = { 127.32, 14.089, 7.453, 5.598, 4.773, 4.317, 4.029, 3.833, 3.690, 3.581, 3.497 }
local MAX_BLOCKS = #T_99_5 + 1
local MAX_CORRELATION = 0.8

-- A coarse clock can read zero, which has no logarithm.
local LEAST_US = 1e-4

---@class ropelab.Comparison
---@field ratio number this function's time over the baseline's
---@field low number the lower end of the ratio's 95% confidence interval
---@field high number its upper end
---@field verdict "faster"|"slower"|"same"|"unresolved"

---@param samples number[]
---@param baseline number[]
---@return number[] # the median logarithm of the ratio in each block
local function block_medians(samples, baseline)
  local rounds = #samples
  -- An even size, so that each of two functions leads equally often in a block.
  local size = rounds < 6 and 1 or 2 * math.ceil(rounds / (2 * MAX_BLOCKS))
  local medians = {}
  for first = rounds % size + 1, rounds, size do -- the earliest rounds are the ones to spare
    local logs = {}
    for i = first, first + size - 1 do
      logs[#logs + 1] = math.log(math.max(samples[i], LEAST_US) / math.max(baseline[i], LEAST_US))
    end
    table.sort(logs)
    medians[#medians + 1] = stats.quantile(logs, 0.5)
  end
  return medians
end

---Of the mean of a series, widened as far as neighbours resemble each other.
---@param series number[]
---@param mean number
---@return number
local function standard_error(series, mean)
  local count, squares, products = #series, 0, 0
  for i, value in ipairs(series) do
    squares = squares + (value - mean) ^ 2
    products = products + (value - mean) * ((series[i - 1] or mean) - mean)
  end
  if squares == 0 then
    return 0
  end
  -- A short series understates its correlation; this undoes the bias to first order.
  local seen = products / squares
  local correlation = math.max(0, math.min(seen + (1 + 4 * seen) / count, MAX_CORRELATION))
  return math.sqrt(squares / (count - 1) / count * (1 + correlation) / (1 - correlation))
end

---@param low number
---@param high number
---@param same_within number
---@return "faster"|"slower"|"same"|"unresolved"
local function verdict(low, high, same_within)
  local least, most = 1 / (1 + same_within), 1 + same_within
  return high < least and "faster"
    or low > most and "slower"
    or low >= least and high <= most and "same"
    or "unresolved"
end

---@param samples number[] at least two, one for each round
---@param baseline number[] as many
---@param same_within number a difference under this share counts as none
---@return ropelab.Comparison
function paired.compare(samples, baseline, same_within)
  local medians = block_medians(samples, baseline)
  local mean = stats.mean(medians)
  local t = (#samples < paired.FIRST_LOOK and T_95 or T_99_5)[#medians - 1]
  local reach = t * standard_error(medians, mean)
  local low, high = math.exp(mean - reach), math.exp(mean + reach)
  return {
    ratio = math.exp(mean),
    low = low,
    high = high,
    verdict = verdict(low, high, same_within),
  }
end

return paired
