-- What became of each row between the old runs and the new.
local params = require "ropelab.base.params"
local spread = require "ropelab.report.spread"
local tables = require "ropelab.base.tables"
local counterparts = require "ropelab.report.counterparts"

local changes = {}

---@class ropelab.RowChange
---@field change string one of `changes.KINDS`
---@field sweep string
---@field params ropelab.Params
---@field impl? string
---@field old_status? string
---@field new_status? string
---@field old_us? number
---@field new_us? number
---@field ratio? number the new time over the old
---@field reason? string
---@field old_runs? integer how many times were compared, where a side has several
---@field new_runs? integer
---@field margin? number the ratio that the spread between runs could explain

-- The order in which they are listed. The first two are regressions.
-- stylua: ignore
changes.KINDS = {
  "broken", "slower", "unresolved", "faster", "fixed", "failing", "incomparable", "removed",
  "added", "unchanged",
}

---@class ropelab.TimedPair
---@field old ropelab.RepeatedRow
---@field new ropelab.RepeatedRow
---@field found ropelab.RowChange
---@field kernel string names the sweep and the implementation

---@param ratio number
---@param threshold number a fraction
---@return "slower"|"faster"|nil
local function direction(ratio, threshold)
  return ratio > 1 + threshold and "slower" or ratio < 1 / (1 + threshold) and "faster" or nil
end

---@param old ropelab.Row
---@param new ropelab.Row
---@return boolean
local function intervals_are_apart(old, new)
  return (new.low_us or new.median_us) > (old.high_us or old.median_us)
    or (new.high_us or new.median_us) < (old.low_us or old.median_us)
end

---@param timed ropelab.TimedPair[]
---@param threshold number
local function judge_times(timed, threshold)
  local samples = {}
  for i, pair in ipairs(timed) do
    samples[i] = { old = pair.old.times_us, new = pair.new.times_us, kernel = pair.kernel }
  end
  local estimates = spread.estimate(samples)
  for i, pair in ipairs(timed) do
    local old, new, found, estimate = pair.old, pair.new, pair.found, estimates[i]
    local of_medians = new.median_us / old.median_us
    local settled
    if estimate then
      found.old_us, found.new_us, found.margin = estimate.old_us, estimate.new_us, estimate.margin
      found.old_runs, found.new_runs = #old.times_us, #new.times_us
      found.ratio = found.new_us / found.old_us
      settled = math.max(found.ratio, 1 / found.ratio) > found.margin
    else
      found.ratio, settled = of_medians, intervals_are_apart(old, new)
    end
    local moved = direction(found.ratio, threshold)
    found.change = settled and moved
      or (moved or direction(of_medians, threshold)) and "unresolved"
      or "unchanged"
  end
end

---@param old? ropelab.RepeatedRow
---@param new? ropelab.RepeatedRow
---@return ropelab.RowChange # with no `change` yet, if that depends on the times
local function judge(old, new)
  local row = old and old.impl and old or new or old --[[@as ropelab.Row]]
  local found = { sweep = row.sweep, params = row.params, impl = row.impl }
  found.old_status, found.old_us = old and old.status, old and old.median_us
  found.new_status, found.new_us = new and new.status, new and new.median_us
  found.reason = new and new.reason
  if not (old and new) then
    found.change = old and "removed" or "added"
  elseif new.status ~= "ok" then
    found.change = old.status == "ok" and "broken"
      or old.status == "skipped" and new.status == "skipped" and "unchanged"
      or "failing"
  elseif old.status ~= "ok" then
    found.change = "fixed"
  elseif old.mode ~= new.mode then
    found.change = "incomparable"
    found.reason = ("timed in %s mode, then in %s mode"):format(old.mode, new.mode)
  elseif old.mixed_modes or new.mixed_modes then
    found.change, found.reason =
      "incomparable", "the runs of one side were timed in different modes"
  end
  return found
end

---@param rows ropelab.Row[]
---@param key_of fun(point: ropelab.Params): string
---@return table<string, ropelab.Row[]>
local function group(rows, key_of)
  return tables.group(rows, function(row)
    return key_of(row.params)
  end)
end

---@param old ropelab.SavedSweep
---@param new? ropelab.SavedSweep
---@return fun(row: ropelab.Row): ropelab.RepeatedRow[] # gives the new rows at an old row's point
local function point_finder(old, new)
  local key_of = new and counterparts.point_key(old, new) or params.key
  local rows = new and new.rows or {}
  local equal, alike = group(rows, params.key), group(rows, key_of)
  return function(row)
    return equal[params.key(row.params)] or alike[key_of(row.params)] or {}
  end
end

---@param old ropelab.SavedSweep[] from `repeats.fold`, as is the next
---@param new ropelab.SavedSweep[]
---@param threshold number the fraction by which a time must change, beside leaving the noise
---@return table<string, ropelab.RowChange[]> # by kind; among times, the largest change is first
function changes.between(old, new, threshold)
  local by_kind, timed, paired, twin_of = {}, {}, {}, counterparts.sweeps(old, new)
  for _, kind in ipairs(changes.KINDS) do
    by_kind[kind] = {}
  end
  for place, sweep in ipairs(old) do
    local rows_beside = point_finder(sweep, twin_of[sweep])
    for _, row in ipairs(sweep.rows) do
      ---@cast row ropelab.RepeatedRow
      local matched = false
      -- A row with no implementation is a failure of the whole point, so it pairs with all of them.
      for _, other in ipairs(rows_beside(row)) do
        if other.impl == row.impl or not (other.impl and row.impl) then
          local found = judge(row, other)
          if found.change then
            table.insert(by_kind[found.change], found)
          else
            local kernel = place .. " " .. tostring(row.impl)
            timed[#timed + 1] = { old = row, new = other, found = found, kernel = kernel }
          end
          matched, paired[other] = true, true
        end
      end
      if not matched then
        table.insert(by_kind.removed, judge(row, nil))
      end
    end
  end
  for _, sweep in ipairs(new) do
    for _, row in ipairs(sweep.rows) do
      ---@cast row ropelab.RepeatedRow
      if not paired[row] then
        table.insert(by_kind.added, judge(nil, row))
      end
    end
  end
  judge_times(timed, threshold)
  for _, pair in ipairs(timed) do
    table.insert(by_kind[pair.found.change], pair.found)
  end
  for kind, sign in pairs { slower = 1, unresolved = 1, faster = -1 } do
    table.sort(by_kind[kind], function(a, b)
      return sign * a.ratio > sign * b.ratio
    end)
  end
  return by_kind
end

return changes
