-- How far the spread between repeated runs lets a time move by chance. The sums are in logarithms,
-- since noise and changes are both proportions.
local stats = require "ropelab.timing.stats"
local tables = require "ropelab.base.tables"

local spread = {}

-- The chance that any row passes its margin, were the noise normal. Its tail is longer than that.
local FALSE_ALARMS = 0.02

-- A busy machine can widen every margin past a doubling. But it seldom slows most of a kernel's
-- rows in every run, so such a kernel has changed once it is nearer to twice than to once.
local KERNEL_MARGIN, KERNEL_ROWS, KERNEL_RUNS = math.sqrt(2), 4, 3

---@class ropelab.Repeats
---@field old number[] a row's time in each run, sorted
---@field new number[]
---@field kernel any alike for the rows of one implementation in one sweep

---@class ropelab.Estimate
---@field old_us number
---@field new_us number
---@field margin number the ratio, either way, that chance could explain

---@param angle number atan(t / sqrt(degrees))
---@param degrees integer of freedom
---@return number # the chance that Student's distribution exceeds t
local function student_tail(angle, degrees)
  local odd, cos = degrees % 2, math.cos(angle)
  local sum, term = 0, cos ^ odd
  for power = odd, degrees - 2, 2 do
    sum, term = sum + term, term * cos ^ 2 * (power + 1) / (power + 2)
  end
  sum = sum * math.sin(angle)
  return (1 - (odd == 1 and (angle + sum) * 2 / math.pi or sum)) / 2
end

---@param chance number
---@param degrees integer of freedom
---@return number # what Student's distribution exceeds with that chance
function spread.student(chance, degrees)
  local low, high = 0, math.pi / 2
  for _ = 1, 50 do
    local middle = (low + high) / 2
    if student_tail(middle, degrees) > chance then
      low = middle
    else
      high = middle
    end
  end
  return math.sqrt(degrees) * math.tan(low)
end

---@param times number[] sorted
---@return number typical the lower quartile, because other work only ever slows a run
---@return number squares the sum of the logarithms' squared deviations
local function summarise(times)
  local logs, squares = {}, 0
  for i, time in ipairs(times) do
    logs[i] = math.log(math.max(time, 1e-9))
  end
  local mean = stats.mean(logs)
  for _, log in ipairs(logs) do
    squares = squares + (log - mean) ^ 2
  end
  return math.exp(stats.quantile(logs, 0.25)), squares
end

---@param values number[]
---@return number
local function median(values)
  return stats.quantile(stats.sorted(values), 0.5)
end

---@param measured table[] the rows of one kernel
local function cap_margins(measured)
  local logs = {}
  for _, row in ipairs(measured) do
    logs[#logs + 1] = math.min(#row.old, #row.new) >= KERNEL_RUNS and row.shift or nil
  end
  local shift = #logs >= KERNEL_ROWS and median(logs) or 0
  for _, row in ipairs(math.abs(shift) > math.log(KERNEL_MARGIN) and measured or {}) do
    if row.shift * shift > 0 then
      row.estimate.margin = math.min(row.estimate.margin, KERNEL_MARGIN)
    end
  end
end

---@param rows ropelab.Repeats[] all that are compared
---@return table<integer, ropelab.Estimate> # by index; none for a row with one run a side
function spread.estimate(rows)
  local estimates, measured, deviations = {}, {}, {}
  for i, row in ipairs(rows) do
    local degrees = #row.old + #row.new - 2
    if degrees > 0 then
      local old_us, old_squares = summarise(row.old)
      local new_us, new_squares = summarise(row.new)
      estimates[i] = { old_us = old_us, new_us = new_us }
      local own = { estimate = estimates[i], degrees = degrees, shift = math.log(new_us / old_us) }
      measured[#measured + 1] = tables.merge(row, own)
      deviations[#measured] = math.sqrt((old_squares + new_squares) / degrees)
    end
  end
  -- A few runs can agree by luck, so no row counts as steadier than the median one. That is worth
  -- only as many degrees again, since the rows of a run are disturbed together.
  local usual, factors = #measured > 0 and median(deviations) or 0, {}
  for i, row in ipairs(measured) do
    local degrees = row.degrees * math.min(#measured, 2)
    factors[degrees] = factors[degrees] or spread.student(FALSE_ALARMS / #measured, degrees)
    local standard_error = math.max(deviations[i], usual) * math.sqrt(1 / #row.old + 1 / #row.new)
    row.estimate.margin = math.exp(factors[degrees] * standard_error)
  end
  local kernels = tables.group(measured, function(row)
    return row.kernel
  end)
  for _, kernel in pairs(kernels) do
    cap_margins(kernel)
  end
  return estimates
end

return spread
