-- Who won. Everything here follows from rows, so a saved search reads as a fresh one does.
local params = require "ropelab.base.params"
local tables = require "ropelab.base.tables"

---@class ropelab.Choice
---@field params ropelab.Params the point
---@field candidate table
---@field median_us number
---@field confirmed? boolean the time is from the race of finalists

---@class ropelab.Overall
---@field candidate table right at every point
---@field slowdown number its time over each point's best: the geometric mean
---@field worst_slowdown number and the largest

---@class ropelab.Rejection
---@field params ropelab.Params
---@field candidate table
---@field status string as a row's
---@field reason string
---@field cause? string

local ranking = {}

---@param trial ropelab.Params
---@return ropelab.Params # without its candidate
function ranking.shape_of(trial)
  local shape = tables.merge(trial)
  shape.candidate = nil
  return shape
end

---@param choices ropelab.Choice[]
local function sort_by_time(choices)
  table.sort(choices, function(a, b)
    if a.median_us ~= b.median_us then
      return a.median_us < b.median_us
    end
    return params.key(a.candidate) < params.key(b.candidate)
  end)
end

---@param search ropelab.Row[]
---@param race ropelab.Row[] whose times replace the search's
---@return ropelab.Choice[][] fields each point's right candidates, fastest first
---@return ropelab.Rejection[]
local function standings(search, race)
  local raced, fields, by_shape, rejected = {}, {}, {}, {}
  for _, row in ipairs(race) do
    raced[params.key(row.params) .. (row.impl or "")] = row
  end
  for _, first in ipairs(search) do
    local shape, candidate = ranking.shape_of(first.params), first.params.candidate
    local key = params.key(shape)
    if not by_shape[key] then
      by_shape[key] = {}
      fields[#fields + 1] = by_shape[key]
    end
    local again = raced[key .. params.label(candidate)]
    local row, entry = again or first, { params = shape, candidate = candidate }
    if row.status == "ok" then
      entry.median_us, entry.confirmed = row.median_us, again ~= nil
      table.insert(by_shape[key], entry)
    else
      entry.status, entry.reason, entry.cause = row.status, row.reason, row.cause
      rejected[#rejected + 1] = entry
    end
  end
  for _, field in ipairs(fields) do
    sort_by_time(field)
  end
  return fields, rejected
end

---@param field ropelab.Choice[]
---@return ropelab.Choice? # the fastest finalist; where none finished, the search's fastest
local function winner(field)
  for _, choice in ipairs(field) do
    if choice.confirmed then
      return choice
    end
  end
  return field[1]
end

---@param fields ropelab.Choice[][]
---@param finalists_only boolean
---@return ropelab.Overall?
local function overall(fields, finalists_only)
  local totals, order = {}, {}
  for _, field in ipairs(fields) do
    local best = winner(field)
    for _, choice in ipairs(field) do
      local key = params.key(choice.candidate)
      if not totals[key] then
        totals[key] = { candidate = choice.candidate, points = 0, logs = 0, worst = 1 }
        order[#order + 1] = totals[key]
      end
      if best and (choice.confirmed or not finalists_only) then
        local total, slowdown = totals[key], math.max(1, choice.median_us / best.median_us)
        total.points, total.logs = total.points + 1, total.logs + math.log(slowdown)
        total.worst = math.max(total.worst, slowdown)
      end
    end
  end
  local chosen
  for _, total in ipairs(order) do
    chosen = total.points == #fields and (not chosen or total.logs < chosen.logs) and total
      or chosen
  end
  return chosen
    and {
      candidate = chosen.candidate,
      slowdown = math.exp(chosen.logs / #fields),
      worst_slowdown = chosen.worst,
    }
end

---Each point's fastest few, and the candidate that does best over all points.
---@param search ropelab.Row[]
---@param count integer
---@return table<string, table[]> # candidates, by the point's key
function ranking.finalists(search, count)
  local fields, finalists = standings(search, {}), {}
  local all_rounder = overall(fields, false)
  for _, field in ipairs(fields) do
    for place, choice in ipairs(field) do
      if
        place <= count
        or all_rounder and params.key(all_rounder.candidate) == params.key(choice.candidate)
      then
        local key = params.key(choice.params)
        finalists[key] = finalists[key] or {}
        table.insert(finalists[key], choice.candidate)
      end
    end
  end
  return finalists
end

---@param search ropelab.Row[]
---@param race ropelab.Row[]
---@return ropelab.Choice[] best
---@return ropelab.Overall?
---@return ropelab.Rejection[]
function ranking.outcome(search, race)
  local fields, rejected = standings(search, race)
  local best = {}
  for _, field in ipairs(fields) do
    best[#best + 1] = winner(field)
  end
  return best, overall(fields, true) or overall(fields, false), rejected
end

---@param fast ropelab.Row
---@param slow ropelab.Row
---@return boolean
local function is_separated(fast, slow)
  if fast.impl == fast.ratio_to then
    return slow.verdict == "slower"
  elseif slow.impl == slow.ratio_to then
    return fast.verdict == "faster"
  end
  -- Each was compared only with a third finalist.
  return (fast.ratio_high or math.huge) < (slow.ratio_low or 0)
end

---@param best ropelab.Choice
---@param race ropelab.Row[]
---@return string? # the runner-up's label, if the race did not tell it from the best
function ranking.tied_with(best, race)
  local key, label = params.key(best.params), params.label(best.candidate)
  local own, second
  for _, row in ipairs(race) do
    if row.status == "ok" and params.key(row.params) == key then
      if row.impl == label then
        own = row
      elseif not second or row.median_us < second.median_us then
        second = row
      end
    end
  end
  return own and second and not is_separated(own, second) and second.impl or nil
end

return ranking
