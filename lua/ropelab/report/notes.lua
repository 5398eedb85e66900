-- What a reader must know beside the tables: how to read them, what failed and what is in doubt.
local measures = require "ropelab.results.measures"
local number = require "ropelab.base.number"
local tables = require "ropelab.report.tables"
local validate = require "ropelab.base.validate"

local MOST_SKIPS_LISTED = 3

---@param results ropelab.Results
---@return string? # nil if nothing was timed
local function legend(results)
  local modes, has_copy, has_rival, has_tie = {}, false, false, false
  local floor_us
  for _, row in ipairs(results.rows) do
    if row.status == "ok" then
      modes[row.mode or "unknown"] = true
      floor_us = row.floor_us and math.max(floor_us or 0, row.floor_us) or floor_us
      has_tie = has_tie or row.ratio_to == results.baseline and measures.is_tie(row)
      has_copy = has_copy or row.copy_ratio ~= nil
      has_rival = has_rival or row.impl ~= results.baseline
    end
  end
  if next(modes) then
    return ("us: median, %s mode."):format(table.concat(validate.sorted_keys(modes), " or "))
      .. (floor_us and (" Floor: up to %s us."):format(number.significant(floor_us)) or "")
      .. (has_copy and " copy: share of the speed of a same-size copy." or "")
      .. (has_rival and (" speedup: over %s."):format(results.baseline) or "")
      .. (has_tie and " ~: not shown to be faster or slower." or "")
      .. " error: largest absolute error."
  end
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
  if count > 0 and results.baseline then
    local template = "No speedup at %d point%s where the baseline, %s, has no time. "
      .. "The sweep's option baseline names another."
    return template:format(count, count == 1 and "" or "s", results.baseline)
  end
end

---@param row ropelab.Row
---@param place? string
---@return string
local function failure(row, place)
  local impl = row.impl and " " .. row.impl or ""
  return row.status:upper()
    .. impl
    .. (place and " at " .. place or "")
    .. (row.reason and ": " .. row.reason or "")
end

---@param rows ropelab.Row[]
---@return string[] # a line for each row with no time, but one for many that were skipped alike
local function failures(rows)
  local counts, told, lines = {}, {}, {}
  for _, row in ipairs(rows) do
    if row.status == "skipped" then
      counts[failure(row)] = (counts[failure(row)] or 0) + 1
    end
  end
  for _, row in ipairs(rows) do
    local kind = row.status ~= "ok" and failure(row)
    if kind and (counts[kind] or 0) <= MOST_SKIPS_LISTED then
      lines[#lines + 1] = failure(row, next(row.params) and tables.point_name(row.params))
    elseif kind and not told[kind] then
      lines[#lines + 1], told[kind] = failure(row, counts[kind] .. " points"), true
    end
  end
  return lines
end

---@param results ropelab.Results
---@return string[] # paragraphs
local function notes(results)
  local paragraphs, counts = { (legend(results)) }, {}
  paragraphs[#paragraphs + 1] = missing_speedups(results)
  for _, row in ipairs(results.rows) do
    for _, warning in ipairs(row.warnings) do
      counts[warning] = (counts[warning] or 0) + 1
    end
  end
  for _, warning in ipairs(validate.sorted_keys(counts)) do
    table.insert(
      paragraphs,
      ("%s (%d of %d rows)."):format(warning, counts[warning], #results.rows)
    )
  end
  for _, line in ipairs(failures(results.rows)) do
    paragraphs[#paragraphs + 1] = line
  end
  for _, point in ipairs(results.missing or {}) do
    paragraphs[#paragraphs + 1] = "MISSING " .. tables.point_name(point)
  end
  return paragraphs
end

return notes
