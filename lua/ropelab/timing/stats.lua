-- Order statistics. Times have a long upper tail, so nothing here assumes a distribution.
local stats = {}

local NORMAL_95 = 1.96

---@param samples number[]
---@return number[] # a sorted copy
function stats.sorted(samples)
  local sorted = {}
  for i, sample in ipairs(samples) do
    sorted[i] = sample
  end
  table.sort(sorted)
  return sorted
end

---@param samples number[]
---@return number
function stats.mean(samples)
  local total = 0
  for _, sample in ipairs(samples) do
    total = total + sample
  end
  return total / #samples
end

---Interpolates between the two nearest ranks.
---@param sorted number[]
---@param q number from 0 to 1
---@return number
function stats.quantile(sorted, q)
  local rank = 1 + q * (#sorted - 1)
  local below, above = sorted[math.floor(rank)], sorted[math.ceil(rank)]
  return below + (above - below) * (rank % 1)
end

---A 95% confidence interval for the median. Under six samples it is their range, and less sure.
---@param sorted number[]
---@return number low
---@return number high
function stats.median_interval(sorted)
  local count = #sorted
  local rank = math.max(1, math.floor((count + 1 - NORMAL_95 * math.sqrt(count)) / 2))
  return sorted[rank], sorted[count + 1 - rank]
end

---@param sorted number[]
---@param width number
---@return number
local function over_median(sorted, width)
  return width == 0 and 0 or width / stats.quantile(sorted, 0.5)
end

---Half the width of the median's interval, as a share of the median.
---@param sorted number[]
---@return number
function stats.uncertainty(sorted)
  local low, high = stats.median_interval(sorted)
  return over_median(sorted, (high - low) / 2)
end

---The interquartile range, as a share of the median.
---@param sorted number[]
---@return number
function stats.noise(sorted)
  return over_median(sorted, stats.quantile(sorted, 0.75) - stats.quantile(sorted, 0.25))
end

return stats
