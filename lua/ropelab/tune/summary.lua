-- The outcome of a search, in words.
local measures = require "ropelab.results.measures"
local number = require "ropelab.base.number"
local params = require "ropelab.base.params"
local ranking = require "ropelab.tune.ranking"
local tables = require "ropelab.base.tables"
local text = require "ropelab.report.text"
local warnings = require "ropelab.timing.warnings"

local summary = {}

local MOST_REJECTIONS, MOST_REASON = 12, 200

---@param rows ropelab.Row[]
---@return fun(point: ropelab.Params): string # says what tells a point from the others
local function namer(rows)
  local shared = ranking.shape_of(rows[1] and rows[1].params or {})
  for _, row in ipairs(rows) do
    for name, value in pairs(shared) do
      if params.key(row.params[name]) ~= params.key(value) then
        shared[name] = nil
      end
    end
  end
  return function(point)
    local own = tables.merge(point)
    for name in pairs(shared) do
      own[name] = nil
    end
    return next(own) and " at " .. params.label(own) or ""
  end
end

---@param tuning ropelab.Tuned
---@return string?
local function describe_overall(tuning)
  local overall = tuning.overall
  if not overall then
    return "No candidate is right at every point."
  elseif #tuning.best > 1 then
    return ("one for all: %s, which costs %.1f%% on average and %.1f%% at worst%s"):format(
      params.label(overall.candidate),
      100 * overall.slowdown - 100,
      100 * overall.worst_slowdown - 100,
      overall.confirmed and "" or " (by the search's times: it did not race at every point)"
    )
  end
end

---@param sample ropelab.Coverage
---@return string
local function describe_sample(sample)
  local space = (sample.space < 1e15 and "%.0f" or "%.3g"):format(sample.space)
  return ("tried %d of %s candidates%s (%.3g%%)%s%s"):format(
    sample.tried,
    space,
    sample.before_allow and ", counted before allow" or "",
    100 * sample.tried / sample.space,
    sample.seed and (", drawn with seed %.0f"):format(sample.seed) or "",
    sample.timed_out and ", until max_seconds had passed" or ""
  )
end

---@param tuning ropelab.Tuned
---@param is_compact? boolean a tie shares its winner's paragraph
---@return string[] # paragraphs
function summary.winners(tuning, is_compact)
  local place, name = namer(tuning.rows), tuning.name or "tune"
  local lines = { ("%s: %d trials, %d rejected"):format(name, #tuning.rows, #tuning.rejected) }
  lines[2] = tuning.sample and describe_sample(tuning.sample)
  local races = tables.group(tuning.sweeps[2] and tuning.sweeps[2].rows or {}, function(row)
    return params.key(row.params)
  end)
  for _, best in ipairs(tuning.best) do
    local usage = measures.usage(best --[[@as ropelab.Measured]])
    lines[#lines + 1] = ("best%s: %s, %s us%s%s"):format(
      place(best.params),
      params.label(best.candidate),
      number.significant(best.median_us),
      usage and ", " .. usage or "",
      best.confirmed and "" or " (by the search's times: there was no race)"
    )
    local rival = ranking.tied_with(races[params.key(best.params)] or {})
    local tie = rival and ("The race did not separate it from %s."):format(rival)
    if tie and is_compact then
      lines[#lines] = lines[#lines] .. ". " .. tie
    else
      lines[#lines + 1] = tie
    end
  end
  lines[#lines + 1] = describe_overall(tuning)
  return lines
end

---@param tuning ropelab.Tuned
---@param name string
---@return string? # the first warning of that name
local function find_warning(tuning, name)
  for _, sweep in ipairs(tuning.sweeps) do
    for _, row in ipairs(sweep.rows) do
      local warning = warnings.find(row.warnings, name)
      if warning then
        return warning
      end
    end
  end
end

---@param tuning ropelab.Tuned
---@return string[] # paragraphs: what puts the winners in doubt, then the rejections
function summary.notes(tuning)
  local lines, place, rejected = {}, namer(tuning.rows), tuning.rejected
  for _, name in ipairs { "unchecked", "vacuous", "timed_apart" } do
    local warning = find_warning(tuning, name)
    lines[#lines + 1] = warning and warning .. "."
  end
  local kinds, by_cause, untold = {}, {}, #rejected
  for _, rejection in ipairs(rejected) do
    local cause = params.key { rejection.status, rejection.candidate, rejection.reason }
    if not by_cause[cause] then
      by_cause[cause] = { first = rejection, count = 0 }
      kinds[#kinds + 1] = by_cause[cause]
    end
    by_cause[cause].count = by_cause[cause].count + 1
  end
  for i = 1, math.min(#kinds, MOST_REJECTIONS) do
    local first, others = kinds[i].first, kinds[i].count - 1
    lines[#lines + 1] = ("%s%s%s: %s: %s"):format(
      first.status,
      place(first.params),
      others > 0 and (" and %d more point%s"):format(others, others == 1 and "" or "s") or "",
      params.label(first.candidate),
      text.shorten(first.reason or "", MOST_REASON)
    )
    untold = untold - kinds[i].count
  end
  lines[#lines + 1] = untold > 0 and ("%d more are in the field rejected."):format(untold) or nil
  return lines
end

return summary
