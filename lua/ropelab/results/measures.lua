-- What a row can say of its implementation. Rows, the results file and every printer loop over this
-- table, so a new measure is one entry here.
local number = require "ropelab.base.number"
local warnings = require "ropelab.timing.warnings"

---@class ropelab.Measured: ropelab.Counters, ropelab.Roofline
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
---@field registers? integer in a tuning, the most that a thread of the candidate's kernels takes
---@field spill_bytes? integer likewise, of spill stores
---@field search_s? number under `max_seconds`, how long the search had taken by this row's end

---@class ropelab.Measure
---@field name string the row's field, and the title of its column in CSV
---@field type "number"|"string"
---@field timed? boolean it is copied from the timing's field of that name
---@field required? boolean every row that is ok has it
---@field of_kernel? boolean it is the field of that name in a kernel's `info`
---@field occasional? boolean CSV has its column only where some row has it
---@field title? string gives it a column in tables, wherever some line has a cell
---@field show? fun(row: ropelab.Row, baseline?: ropelab.Row): string? makes its cell
---@field spell? fun(value: number): string or else spells it; default: significant digits
---@field legend? string says what its column means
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

---@param share number
---@return string
local function percent(share)
  return ("%.1f%%"):format(100 * share)
end

---@param bytes number
---@return string
local function megabytes(bytes)
  return number.significant(bytes / 1e6)
end

---@param factor number
---@return string
local function times(factor)
  return number.significant(factor) .. "x"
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
  { name = "copy_ratio", type = "number", timed = true, title = "copy", spell = percent },
  { name = "roof_ratio", type = "number", timed = true, occasional = true, title = "roof",
    spell = percent, legend = "share of the lower measured ceiling" },
  { name = "bound", type = "string", timed = true, occasional = true, title = "bound" },
  { name = "intensity", type = "number", timed = true, occasional = true },
  { name = "peak_gbps", type = "number", timed = true, occasional = true },
  { name = "peak_tflops", type = "number", timed = true, occasional = true },
  { name = "peak_kind", type = "string", timed = true, occasional = true },
  { name = "floor_us", type = "number", timed = true },
  { name = "ratio", type = "number", title = "speedup", show = show_speedup },
  { name = "ratio_low", type = "number" },
  { name = "ratio_high", type = "number" },
  { name = "ratio_to", type = "string" },
  { name = "verdict", type = "string" },
  { name = "max_abs", type = "number", title = "error", show = show_error },
  { name = "registers", type = "number", of_kernel = true, occasional = true, title = "regs",
    spell = number.plain, legend = "of a thread" },
  { name = "spill_bytes", type = "number", of_kernel = true, occasional = true, title = "spill B",
    spell = number.plain, legend = "a thread's bytes of spill stores" },
  { name = "dram_bytes", type = "number", timed = true, occasional = true, title = "DRAM MB",
    spell = megabytes, legend = "read and written by a call" },
  { name = "dram_ratio", type = "number", timed = true, occasional = true, title = "/least",
    spell = times, legend = "that over the case's bytes" },
  { name = "load_sectors", type = "number", timed = true, occasional = true, title = "sec/ld",
    legend = "sectors for a warp's load; coalesced, as many as a thread's bytes" },
  { name = "store_sectors", type = "number", timed = true, occasional = true, title = "sec/st",
    legend = "the same for a store" },
  { name = "l2_hit_rate", type = "number", timed = true, occasional = true, title = "L2 hit",
    spell = percent },
  { name = "occupancy", type = "number", timed = true, occasional = true, title = "occ",
    spell = percent, legend = "achieved occupancy" },
  { name = "search_s", type = "number", occasional = true },
}

---@return ropelab.Measure[]
function measures.of_kernels()
  local found = {}
  for _, measure in ipairs(measures.ALL) do
    found[#found + 1] = measure.of_kernel and measure or nil
  end
  return found
end

---@param row? ropelab.Measured
---@return string? # such as "32 regs, 0 spill B", for where there are no columns
function measures.usage(row)
  local words = {}
  for _, measure in ipairs(measures.of_kernels()) do
    local amount = row and row[measure.name]
    words[#words + 1] = amount and number.plain(amount) .. " " .. measure.title
  end
  return words[1] and table.concat(words, ", ")
end

---@param from ropelab.Measured
---@param to table gets its measures of kernels
function measures.copy_usage(from, to)
  for _, measure in ipairs(measures.of_kernels()) do
    to[measure.name] = from[measure.name]
  end
end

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
  return type(value) == "number" and (measure.spell or number.significant)(value) or value
end

return measures
