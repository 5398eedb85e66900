-- What a row can say of its implementation. Rows, the results file and every printer loop over this
-- table, so a new measure is one entry here.
local number = require "ropelab.base.number"
local warnings = require "ropelab.timing.warnings"

---@class ropelab.Measured
---@field mode? string
---@field median_us? number
---@field low_us? number the lower end of the median's 95% confidence interval
---@field high_us? number its upper end
---@field noise? number
---@field gbps? number
---@field tflops? number
---@field copy_ratio? number the time of a copy that moves `bytes`, over this one's
---@field floor_us? number what the mode reads for an empty kernel
---@field ratio? number this one's time over the baseline's, from the same rounds
---@field ratio_low? number the lower end of the ratio's 95% confidence interval
---@field ratio_high? number its upper end
---@field ratio_to? string the baseline's name
---@field verdict? "faster"|"slower"|"same"|"unresolved"
---@field max_abs? number the largest error that the check found

---@class ropelab.Measure
---@field name string the row's field, and the title of its column in CSV
---@field type "number"|"string"
---@field timed? boolean it is copied from the timing's field of that name
---@field required? boolean every row that is ok has it
---@field title? string gives it a column in tables, wherever some line has a cell
---@field show? fun(row: ropelab.Row, baseline?: ropelab.Row): string? default: significant digits
---@field chart? "time"|"rate" lets it be drawn; it must grow, or shrink, in step with the time

local measures = {}

---@param row ropelab.Row
---@return boolean # the row was raced against the baseline, and neither won
function measures.is_tie(row)
  return row.impl ~= row.ratio_to and (row.verdict == "same" or row.verdict == "unresolved")
end

---@param row ropelab.Row
---@return string?
local function show_time(row)
  return row.status == "ok" and row.median_us and number.significant(row.median_us)
    or row.status:upper()
end

---@param row ropelab.Row
---@return string?
local function show_copy_ratio(row)
  return row.copy_ratio and ("%.1f%%"):format(100 * row.copy_ratio)
end

---@param row ropelab.Row
---@param baseline? ropelab.Row
---@return string?
local function show_speedup(row, baseline)
  if not (baseline and baseline ~= row and baseline.median_us and row.median_us) then
    return nil
  end
  -- A ratio from the same rounds is the better one, if it is to this baseline.
  local raced = row.ratio and row.ratio_to == baseline.impl
  local speedup = number.significant(raced and 1 / row.ratio or baseline.median_us / row.median_us)
  return (raced and measures.is_tie(row) and "~" or "") .. speedup .. "x"
end

---@param row ropelab.Row
---@return string?
local function show_error(row)
  if warnings.find(row.warnings, "unchecked") then
    return "unchecked"
  end
  return row.max_abs and (row.max_abs == 0 and "0" or ("%.1e"):format(row.max_abs))
end

-- stylua: ignore
---In the order of their columns.
---@type ropelab.Measure[]
measures.ALL = {
  { name = "mode", type = "string", timed = true, required = true },
  { name = "median_us", type = "number", timed = true, required = true, title = "us",
    show = show_time, chart = "time" },
  { name = "low_us", type = "number", timed = true },
  { name = "high_us", type = "number", timed = true },
  { name = "noise", type = "number", timed = true },
  { name = "gbps", type = "number", timed = true, title = "GB/s", chart = "rate" },
  { name = "tflops", type = "number", timed = true, title = "TFLOP/s", chart = "rate" },
  { name = "copy_ratio", type = "number", timed = true, title = "copy", show = show_copy_ratio },
  { name = "floor_us", type = "number", timed = true },
  { name = "ratio", type = "number", title = "speedup", show = show_speedup },
  { name = "ratio_low", type = "number" },
  { name = "ratio_high", type = "number" },
  { name = "ratio_to", type = "string" },
  { name = "verdict", type = "string" },
  { name = "max_abs", type = "number", title = "error", show = show_error },
}

---@return table<string, ropelab.Measure> # those that a chart can draw, by name
function measures.charted()
  local found = {}
  for _, measure in ipairs(measures.ALL) do
    found[measure.name] = measure.chart and measure or nil
  end
  return found
end

---@param measure ropelab.Measure
---@param row ropelab.Row
---@param baseline? ropelab.Row at the same point
---@return string? # its cell in a table
function measures.show(measure, row, baseline)
  if measure.show then
    return measure.show(row, baseline)
  end
  local value = row[measure.name]
  return type(value) == "number" and number.significant(value) or value
end

return measures
