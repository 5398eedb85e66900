-- What a conformance run found, and how that prints.
local printable = require "ropelab.base.printable"
local validate = require "ropelab.base.validate"

---@class ropelab.Conformance
---@field ok boolean false also when no case ran
---@field impl string
---@field device string
---@field criterion string
---@field passed integer cases
---@field unsupported integer cases that the implementation declined
---@field reasons table<string, integer> how many it declined for each reason
---@field backward? boolean whether any case ran backward, for an operator that has one
---@field vacuous integer cases that passed, but that zeros would have passed too
---@field sizes? table<string, { least: integer, most: integer }> over the cases that passed
---@field too_large? integer cases that were left out for their size
---@field warnings string[]
---@field count integer elements compared
---@field mismatches integer those that are wrong in the failing case
---@field max_abs number over the cases that passed; after wrong values, in the failing case
---@field max_ulp number
---@field worst? ropelab.WorstElement of the failing case
---@field check? "values"|"input"|"guard"|"adjoint"|"error" the one that failed
---@field reason? string what went wrong
---@field explanation? table of wrong values, for an operator that explains
---@field cause? string the explanation's
---@field value? number|string
---@field case? table the smallest failing case that was found
---@field reproduce? string one line of Lua that runs it

local report = {}

local Conformance = { __name = "verdict" }

local MAX_REASONS = 5
local DIRECTIONS = { [true] = ", forward and backward", [false] = ", forward only" }

---@param name string
---@param device string
---@param arithmetic string
---@return ropelab.Conformance
function report.new(name, device, arithmetic)
  return setmetatable({
    ok = false,
    impl = name,
    device = device,
    criterion = ("the bound for %s arithmetic"):format(arithmetic),
    passed = 0,
    unsupported = 0,
    reasons = {},
    vacuous = 0,
    warnings = {},
    count = 0,
    mismatches = 0,
    max_abs = 0,
    max_ulp = 0,
  }, Conformance)
end

---@param count integer
---@return string
local function show_cases(count)
  return count == 1 and "1 case" or count .. " cases"
end

---@param lines string[]
---@param reasons table<string, integer>
local function add_reasons(lines, reasons)
  local sorted = validate.sorted_keys(reasons)
  table.sort(sorted, function(a, b)
    return reasons[a] > reasons[b] or reasons[a] == reasons[b] and a < b
  end)
  for i = 1, math.min(#sorted, MAX_REASONS) do
    lines[#lines + 1] = ("  %s unsupported: %s"):format(show_cases(reasons[sorted[i]]), sorted[i])
  end
  if #sorted > MAX_REASONS then
    lines[#lines + 1] = ("  and others, for %d more reasons"):format(#sorted - MAX_REASONS)
  end
end

---@param lines string[]
---@param self ropelab.Conformance
local function add_sizes(lines, self)
  local ranges = {}
  for i, name in ipairs(validate.sorted_keys(self.sizes or {})) do
    local range = self.sizes[name]
    ranges[i] = range.least == range.most and ("%s only %d"):format(name, range.most)
      or ("%s %d to %d"):format(name, range.least, range.most)
  end
  lines[#lines + 1] = ranges[1] and "  sizes tested: " .. table.concat(ranges, ", ")
  if (self.too_large or 0) > 0 then
    lines[#lines + 1] = ("  %s left out as too large"):format(show_cases(self.too_large))
  end
end

---@param self ropelab.Conformance
---@return string
local function describe(self)
  local subject = ('"%s" on %s'):format(self.impl, self.device)
  if self.case then
    return ("FAILED: %s, after passing %s (%d unsupported)\n%s\nTo reproduce:\n  print(%s)"):format(
      subject,
      show_cases(self.passed),
      self.unsupported,
      self.reason,
      self.reproduce
    )
  end
  local lines = { ("FAILED: %s supports none of the cases, so nothing ran"):format(subject) }
  if self.ok then
    local directions = DIRECTIONS[self.backward] or ""
    lines[1] = ("ok: %s passed %s%s"):format(subject, show_cases(self.passed), directions)
    lines[2] = ("  %d elements within %s"):format(self.count, self.criterion)
  elseif self.reason then
    lines[1] = ("FAILED: %s was not tested: %s"):format(subject, self.reason)
  elseif self.unsupported == 0 and (self.too_large or 0) > 0 then
    lines[1] = ("FAILED: %s was not tested: every case is too large"):format(subject)
  end
  add_sizes(lines, self)
  for _, warning in ipairs(self.warnings) do
    lines[#lines + 1] = "  warning: " .. warning
  end
  add_reasons(lines, self.reasons)
  return table.concat(lines, "\n")
end

---@param self ropelab.Conformance
---@return string
function Conformance.__tostring(self)
  return printable.lines(describe(self))
end

return report
