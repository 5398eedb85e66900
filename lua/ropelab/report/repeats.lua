-- Folds the files of one side of a comparison into one list of sweeps. Shards have different rows,
-- so a row gets one time from each run, however the runs were divided.
local counterparts = require "ropelab.report.counterparts"
local params = require "ropelab.base.params"
local stats = require "ropelab.timing.stats"
local tables = require "ropelab.base.tables"

local repeats = {}

---@class ropelab.RepeatedRow: ropelab.Row
---@field times_us number[] the median of each run in which it was ok, sorted
---@field mixed_modes? boolean

---@param row ropelab.Row
---@return boolean
local function has_failed(row)
  return row.status ~= "ok" and row.status ~= "skipped"
end

---@param rows ropelab.Row[] of one implementation at one point
---@param strict boolean
---@return ropelab.RepeatedRow
local function fold_row(rows, strict)
  local ok, other, times, mixed = nil, nil, {}, nil
  for _, row in ipairs(rows) do
    if row.status == "ok" then
      ok = ok or row
      times[#times + 1], mixed = row.median_us, mixed or row.mode ~= ok.mode
    elseif not (other and has_failed(other)) then
      other = row
    end
  end
  local folded = tables.merge(strict and other or ok or other)
  folded.times_us, folded.mixed_modes = stats.sorted(times), mixed
  if folded.status == "ok" then
    folded.median_us = stats.quantile(folded.times_us, 0.5)
  end
  return folded
end

---@param list ropelab.Row[]
---@param key_of fun(row: ropelab.Row): any
---@return ropelab.Row[][] # the groups, in the order of their first rows
local function ordered_groups(list, key_of)
  local groups, ordered = {}, {}
  for _, row in ipairs(list) do
    local key = key_of(row)
    if not groups[key] then
      groups[key] = {}
      ordered[#ordered + 1] = groups[key]
    end
    table.insert(groups[key], row)
  end
  return ordered
end

---@param rows ropelab.Row[] of one sweep, from every file
---@param strict boolean
---@return ropelab.RepeatedRow[]
local function fold_rows(rows, strict)
  local folded = {}
  local points = ordered_groups(rows, function(row)
    return params.key(row.params)
  end)
  for _, point in ipairs(points) do
    local impls = ordered_groups(point, function(row)
      return row.impl or false
    end)
    local whole, own = nil, {}
    for _, group in ipairs(impls) do
      if group[1].impl then
        own[#own + 1] = fold_row(group, strict)
      else
        whole = { fold_row(group, strict) }
      end
    end
    local kept = whole and (strict or #own == 0) and whole or own
    table.move(kept, 1, #kept, #folded + 1, folded)
  end
  return folded
end

---@param files ropelab.ResultsFile[]
---@param strict boolean a row must be ok in every run; otherwise one run is enough
---@return ropelab.SavedSweep[] # whose rows are `ropelab.RepeatedRow`s
function repeats.fold(files, strict)
  local sweeps = {}
  for _, file in ipairs(files) do
    local folded_of = {}
    for folded, sweep in pairs(counterparts.sweeps(sweeps, file.sweeps)) do
      folded_of[sweep] = folded
    end
    for _, sweep in ipairs(file.sweeps) do
      local folded = folded_of[sweep]
      if not folded then
        folded = tables.merge(sweep, { rows = {} })
        sweeps[#sweeps + 1] = folded
      end
      table.move(sweep.rows, 1, #sweep.rows, #folded.rows + 1, folded.rows)
    end
  end
  for _, sweep in ipairs(sweeps) do
    sweep.rows = fold_rows(sweep.rows, strict)
  end
  return sweeps
end

---@param files ropelab.ResultsFile[]
---@return table<string, integer> # how many files each shard has; "1/1" is a whole run
local function count_shards(files)
  local counts = {}
  for _, file in ipairs(files) do
    local shard = file.header.shard or "1/1"
    counts[shard] = (counts[shard] or 0) + 1
  end
  return counts
end

---@param old ropelab.ResultsFile[]
---@param new ropelab.ResultsFile[]
---@return string? # a shard that a new run lacks, unless the old side leaves it out too
function repeats.missing_shard(old, new)
  local before, after = count_shards(old), count_shards(new)
  local same_shards = true
  for shard in pairs(tables.merge(before, after)) do
    same_shards = same_shards and before[shard] ~= nil and after[shard] ~= nil
  end
  for _, file in ipairs(new) do
    local own = file.header.shard or "1/1"
    local count = tonumber(own:match "/(%d+)$") or 0
    for index = 1, count do
      local shard = index .. "/" .. count
      if (after[shard] or 0) < after[own] and (after[shard] or not same_shards) then
        return shard
      end
    end
  end
end

return repeats
