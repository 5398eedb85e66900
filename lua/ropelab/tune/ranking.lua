-- Who won. Everything here follows from rows, so a saved search reads as a fresh one does.
local measures = require "ropelab.results.measures"
local params = require "ropelab.base.params"
local tables = require "ropelab.base.tables"

---@class ropelab.Choice
---@field params ropelab.Params the point
---@field candidate table
---@field median_us number
---@field confirmed? boolean the time is from the race of finalists
---@field registers? integer as in its row
---@field spill_bytes? integer

---@class ropelab.Overall
---@field candidate table right at every point
---@field slowdown number its time over each point's best: the geometric mean
---@field worst_slowdown number and the largest
---@field confirmed boolean it raced at every point, and these figures are from the races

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
  local keys = {}
  for _, choice in ipairs(choices) do
    keys[choice] = params.key(choice.candidate)
  end
  table.sort(choices, function(a, b)
    if a.median_us ~= b.median_us then
      return a.median_us < b.median_us
    end
    return keys[a] < keys[b]
  end)
end

---Candidates that print alike, such as 1 and "1", are numbered so that their rows stay apart.
---@param search ropelab.Row[]
---@return table<string, string> # each candidate's name in the race, by its key
local function name_candidates(search)
  local names, uses = {}, {}
  for _, row in ipairs(search) do
    local key = params.key(row.params.candidate)
    if not names[key] then
      local label = params.label(row.params.candidate)
      uses[label] = (uses[label] or 0) + 1
      names[key] = uses[label] == 1 and label or ("%s (%d)"):format(label, uses[label])
    end
  end
  return names
end

---@param name string
---@return string # as a file may have it, with an exponent for a long integer
local function with_exponents(name)
  return (
    name:gsub("%d+", function(digits)
      return #digits > 14 and tostring(tonumber(digits)) or nil
    end)
  )
end

---@class ropelab.Field: { [integer]: ropelab.Choice } a point's right candidates, fastest first
---@field raced boolean

---@param search ropelab.Row[]
---@param race ropelab.Row[] whose times replace the search's
---@return ropelab.Field[]
---@return ropelab.Rejection[]
local function standings(search, race)
  local raced, fields, by_shape, rejected, names = {}, {}, {}, {}, name_candidates(search)
  for _, row in ipairs(race) do
    local key = params.key(row.params)
    raced[key] = raced[key] or {}
    raced[key][row.impl or ""] = row
  end
  for _, first in ipairs(search) do
    local shape, candidate = ranking.shape_of(first.params), first.params.candidate
    local key, name = params.key(shape), names[params.key(candidate)]
    if not by_shape[key] then
      by_shape[key] = { raced = raced[key] ~= nil }
      fields[#fields + 1] = by_shape[key]
    end
    local again = raced[key] and (raced[key][name] or raced[key][with_exponents(name)])
    local row, entry = again or first, { params = shape, candidate = candidate }
    if row.status == "ok" then
      entry.median_us, entry.confirmed = row.median_us, again ~= nil
      measures.copy_usage(first, entry)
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

---@param field ropelab.Field
---@return ropelab.Choice? # the fastest finalist; the search's fastest only if there was no race
local function winner(field)
  for _, choice in ipairs(field) do
    if choice.confirmed or not field.raced then
      return choice
    end
  end
end

---@param fields ropelab.Field[]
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
      confirmed = finalists_only,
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

---Each point's finalists, then its other right candidates in groups of `count`, fastest first.
---@param search ropelab.Row[]
---@param count integer
---@return table<string, ropelab.Finalist[][]> # by the point's key
function ranking.heats(search, count)
  local finalists, names, all = ranking.finalists(search, count), name_candidates(search), {}
  for _, field in ipairs((standings(search, {}))) do
    local key = field[1] and params.key(field[1].params)
    local heats, is_finalist, reserves = { {} }, {}, 0
    for _, candidate in ipairs(finalists[key] or {}) do
      is_finalist[candidate] = true
    end
    for _, choice in ipairs(field) do
      local at, candidate = 1, choice.candidate
      if not is_finalist[candidate] then
        at, reserves = 2 + math.floor(reserves / count), reserves + 1
      end
      heats[at], all[key] = heats[at] or {}, heats
      local finalist = { name = names[params.key(candidate)], candidate = candidate }
      measures.copy_usage(choice --[[@as ropelab.Measured]], finalist)
      table.insert(heats[at], finalist)
    end
  end
  return all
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
  if fast.impl == slow.ratio_to then
    return slow.verdict == "slower"
  elseif slow.impl == fast.ratio_to then
    return fast.verdict == "faster"
  elseif fast.ratio_to and fast.ratio_to == slow.ratio_to then
    return (fast.ratio_high or math.huge) < (slow.ratio_low or 0) -- each against a third
  end
  return (fast.high_us or math.huge) < (slow.low_us or 0)
end

---@param race ropelab.Row[] one point's
---@return string? # the runner-up's name, if the race did not tell it from the best
function ranking.tied_with(race)
  local first, second
  for _, row in ipairs(race) do
    if row.status == "ok" and (not first or row.median_us < first.median_us) then
      first, second = row, first
    elseif row.status == "ok" and (not second or row.median_us < second.median_us) then
      second = row
    end
  end
  return second and not is_separated(first, second) and second.impl or nil
end

return ranking
