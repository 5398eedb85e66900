-- What a reader must know beside the tables: how to read them, what failed and what is in doubt.
local counters = require "ropelab.timing.counters"
local failures = require "ropelab.report.failures"
local measures = require "ropelab.results.measures"
local number = require "ropelab.base.number"
local tables = require "ropelab.report.tables"
local validate = require "ropelab.base.validate"
local warnings = require "ropelab.timing.warnings"

local notes = {}

local MOST_COUNTED = 24

---What one document has said so far, so that its later sweeps do not repeat it.
---@alias ropelab.Said table<any, true|string>

---@param said ropelab.Said
---@param note any
---@return boolean # this is the first time
function notes.is_new(said, note)
  local is_new = not said[note]
  said[note] = true
  return is_new
end

---@param rows ropelab.Row[]
---@return string[] # a sentence for each column that they fill and that needs one
local function column_legends(rows)
  local sentences = {}
  for _, measure in ipairs(measures.ALL) do
    for _, row in ipairs(measure.legend and rows or {}) do
      if row[measure.name] then
        sentences[#sentences + 1] = ("%s: %s."):format(measure.title, measure.legend)
        break
      end
    end
  end
  return sentences
end

---@param results ropelab.Results
---@param said ropelab.Said
---@return string? # nil if nothing was timed, or there is nothing new to explain
local function legend(results, said)
  local modes, has_copy, has_rival, has_tie = {}, false, false, false
  local floor_us
  for _, row in ipairs(results.rows) do
    if row.status == "ok" then
      modes[row.mode or "unknown"] = true
      floor_us = row.floor_us and math.max(floor_us or 0, row.floor_us) or floor_us
      has_tie = has_tie
        or (results.winners or row.ratio_to == results.baseline) and measures.is_tie(row)
      has_copy = has_copy or row.copy_ratio ~= nil
      has_rival = has_rival or row.impl ~= results.baseline
    end
  end
  local baseline = results.winners and "each point's first" or results.baseline
  local sentences = {}
  for _, sentence in
    ipairs(next(modes) and {
      ("us: median, %s mode."):format(table.concat(validate.sorted_keys(modes), " or ")),
      floor_us and ("Floor: up to %s us."):format(number.significant(floor_us)) or "",
      has_copy and "copy: share of the speed of a same-size copy." or "",
      has_rival and ("speedup: over %s."):format(baseline) or "",
      has_tie and "~: not shown to be faster or slower." or "",
      "error: largest absolute error.",
      unpack(column_legends(results.rows)),
    } or {})
  do
    -- The mode and the baseline may change and change back, so only the latest is remembered.
    local topic = sentence:match "^[^:]*"
    sentences[#sentences + 1] = sentence ~= "" and said[topic] ~= sentence and sentence or nil
    said[topic] = sentence
  end
  return sentences[1] and table.concat(sentences, " ")
end

---@param results ropelab.Results
---@return string? # nil if the baseline was timed wherever another was
local function missing_speedups(results)
  local count = 0
  for _, rows in pairs((tables.index_rows(results.rows))) do
    local baseline, has_time = rows[results.baseline], false
    for _, row in pairs(rows) do
      has_time = has_time or row.status == "ok"
    end
    count = count + (has_time and not (baseline and baseline.status == "ok") and 1 or 0)
  end
  if count > 0 and results.baseline and not results.winners then
    local template = "No speedup at %d point%s where the baseline, %s, has no time. "
      .. "The sweep's option baseline names another."
    return template:format(count, count == 1 and "" or "s", results.baseline)
  end
end

---@param results ropelab.Results
---@param said ropelab.Said
---@return string[] # paragraphs that name a tuning's winners, for the first of its two sweeps
function notes.winners(results, said)
  return results.winners and notes.is_new(said, results.winners) and results.winners or {}
end

---@param results ropelab.Results
---@param said ropelab.Said
---@param without_failures? boolean they are shown elsewhere
---@return string[] # paragraphs
function notes.list(results, said, without_failures)
  local paragraphs, counts = { (legend(results, said)) }, {}
  paragraphs[#paragraphs + 1] = missing_speedups(results)
  for _, row in ipairs(results.rows) do
    for _, warning in ipairs(row.warnings) do
      counts[warning] = (counts[warning] or 0) + 1
    end
  end
  for _, warning in ipairs(validate.sorted_keys(counts)) do
    local words = notes.is_new(said, "warning: " .. warning) and warning
      or warning:match "^[^:]*" .. ", as above"
    paragraphs[#paragraphs + 1] = ("%s (%d of %d rows)."):format(
      words,
      counts[warning],
      #results.rows
    )
  end
  local failed, skipped = failures(results.rows)
  table.move(failed, 1, without_failures and 0 or #failed, #paragraphs + 1, paragraphs)
  table.move(skipped, 1, #skipped, #paragraphs + 1, paragraphs)
  for _, point in ipairs(results.missing or {}) do
    paragraphs[#paragraphs + 1] = "MISSING " .. tables.point_name(point)
  end
  return paragraphs
end

---For the formats that have no tables.
---@param sweeps ropelab.Results[]
---@param with_roof? boolean the format draws no roofline either
---@return string[] # a paragraph for each row that has counters, and why any has none
function notes.counted(sweeps, with_roof)
  local lines, refusals, count = {}, {}, 0
  for _, results in ipairs(sweeps) do
    for _, row in ipairs(results.rows) do
      local parts = { counters.describe(row) }
      if with_roof and row.roof_ratio then
        parts[#parts + 1] = ("%.1f%% of the %s roof"):format(100 * row.roof_ratio, row.bound)
      end
      count = count + (parts[1] and 1 or 0)
      if parts[1] and count <= MOST_COUNTED then
        local name = (sweeps[2] and results.name .. ", " or "") .. tables.row_name(row)
        lines[count] = ("%s: %s."):format(name, table.concat(parts, "; "))
      end
      refusals[warnings.find(row.warnings, "no_counters") or ""] = true
    end
  end
  lines[#lines + 1] = count > #lines and ("The tables have %d more."):format(count - #lines) or nil
  for _, refusal in ipairs(validate.sorted_keys(refusals)) do
    lines[#lines + 1] = refusal ~= "" and refusal .. "." or nil
  end
  return lines
end

return notes
