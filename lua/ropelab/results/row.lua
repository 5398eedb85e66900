-- A row: what became of one implementation at one point.
local measures = require "ropelab.results.measures"
local tables = require "ropelab.base.tables"
local traceback = require "ropelab.base.traceback"
local warnings = require "ropelab.timing.warnings"

local Row = {}

local MOST_FIELDS = 8

---@class ropelab.Row: ropelab.Measured
---@field sweep string
---@field params ropelab.Params
---@field impl? string absent where the case itself failed
---@field status "ok"|"wrong"|"skipped"|"error"|"crashed"|"timeout"
---@field reason? string why the status is not ok
---@field cause? string the kind of mistake, where the check names one
---@field warnings string[]

---A row that is ok so far.
---@param sweep string its name
---@param point ropelab.Params
---@param impl? string
---@return ropelab.Row
function Row.new(sweep, point, impl)
  return { sweep = sweep, params = tables.merge(point), impl = impl, status = "ok", warnings = {} }
end

---@param row ropelab.Row
---@return boolean
function Row.has_failed(row)
  return row.status ~= "ok" and row.status ~= "skipped"
end

---@param failure table with no message
---@return string # its fields, as far as they are plain
local function list_fields(failure)
  local fields = {}
  for key, value in next, failure do
    local is_plain = type(value) == "string" or type(value) == "number" or type(value) == "boolean"
    local name = type(key) == "string" and key .. "=" or ""
    fields[#fields + 1] = name .. (is_plain and tostring(value) or "(a " .. type(value) .. ")")
  end
  table.sort(fields)
  local rest = #fields > MOST_FIELDS and ", ..." or ""
  return "{" .. table.concat(fields, ", ", 1, math.min(#fields, MOST_FIELDS)) .. rest .. "}"
end

---@param failure any what was raised
---@return string
local function reason_of(failure)
  local text = traceback.message_of(failure)
  if type(failure) == "nil" or text == "" then
    return "an error was raised with no message"
  elseif type(failure) == "table" and text == traceback.message_of {} then
    return text .. ": " .. list_fields(failure)
  elseif type(failure) ~= "string" and type(failure) ~= "table" then
    return text .. " was raised as an error"
  end
  return text
end

---@param row ropelab.Row
---@param failure any
function Row.record_error(row, failure)
  row.status, row.reason = "error", reason_of(failure)
end

---@param row ropelab.Row
---@param timing ropelab.Timing
---@param job ropelab.Job
function Row.record_timing(row, timing, job)
  for _, measure in ipairs(measures.ALL) do
    if measure.timed then
      row[measure.name] = timing[measure.name]
    end
  end
  table.move(timing.warnings, 1, #timing.warnings, #row.warnings + 1, row.warnings)
  if not job.check then
    warnings.add(row.warnings, "unchecked")
  end
end

---@param row ropelab.Row
---@param comparison ropelab.Comparison
---@param baseline string
function Row.record_comparison(row, comparison, baseline)
  row.ratio, row.ratio_low, row.ratio_high = comparison.ratio, comparison.low, comparison.high
  row.ratio_to, row.verdict = baseline, comparison.verdict
end

return Row
