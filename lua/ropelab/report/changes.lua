-- What became of each row between two runs.
local params = require "ropelab.base.params"
local tables = require "ropelab.base.tables"
local counterparts = require "ropelab.report.counterparts"

local changes = {}

---@class ropelab.Change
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

-- The order in which they are listed. The first two are regressions.
-- stylua: ignore
changes.KINDS = {
  "broken", "slower", "faster", "fixed", "failing", "incomparable", "removed", "added", "unchanged",
}

---@param old ropelab.Row
---@param new ropelab.Row
---@param threshold number a fraction
---@return string kind
---@return number? ratio
local function judge_times(old, new, threshold)
  local ratio = new.median_us / old.median_us
  if ratio > 1 + threshold and (new.low_us or new.median_us) > (old.high_us or old.median_us) then
    return "slower", ratio
  elseif
    ratio < 1 / (1 + threshold) and (new.high_us or new.median_us) < (old.low_us or old.median_us)
  then
    return "faster", ratio
  end
  return "unchanged", ratio
end

---@param old? ropelab.Row
---@param new? ropelab.Row
---@param threshold number
---@return ropelab.Change
local function judge(old, new, threshold)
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
  else
    found.change, found.ratio = judge_times(old, new, threshold)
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
---@return fun(row: ropelab.Row): ropelab.Row[] # gives the new rows at an old row's point
local function point_finder(old, new)
  local key_of = new and counterparts.point_key(old, new) or params.key
  local rows = new and new.rows or {}
  local equal, alike = group(rows, params.key), group(rows, key_of)
  return function(row)
    return equal[params.key(row.params)] or alike[key_of(row.params)] or {}
  end
end

---@param old ropelab.SavedSweep[]
---@param new ropelab.SavedSweep[]
---@param threshold number the fraction by which a time must change, beside leaving its interval
---@return table<string, ropelab.Change[]> # by kind; among times, the largest change is first
function changes.between(old, new, threshold)
  local by_kind, paired, twin_of = {}, {}, counterparts.sweeps(old, new)
  for _, kind in ipairs(changes.KINDS) do
    by_kind[kind] = {}
  end
  for _, sweep in ipairs(old) do
    local rows_beside = point_finder(sweep, twin_of[sweep])
    for _, row in ipairs(sweep.rows) do
      local matched = false
      -- A row with no implementation is a failure of the whole point, so it pairs with all of them.
      for _, other in ipairs(rows_beside(row)) do
        if other.impl == row.impl or not (other.impl and row.impl) then
          local found = judge(row, other, threshold)
          table.insert(by_kind[found.change], found)
          matched, paired[other] = true, true
        end
      end
      if not matched then
        table.insert(by_kind.removed, judge(row, nil, threshold))
      end
    end
  end
  for _, sweep in ipairs(new) do
    for _, row in ipairs(sweep.rows) do
      if not paired[row] then
        table.insert(by_kind.added, judge(nil, row, threshold))
      end
    end
  end
  for kind, sign in pairs { slower = 1, faster = -1 } do
    table.sort(by_kind[kind], function(a, b)
      return sign * a.ratio > sign * b.ratio
    end)
  end
  return by_kind
end

return changes
