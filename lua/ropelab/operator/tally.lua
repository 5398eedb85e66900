-- Adds up the outcomes of a conformance run's cases.
local nonfinite = require "ropelab.check.bound.nonfinite"

---@class ropelab.Tally
---@field result ropelab.Conformance
---@field all_nan integer cases that passed with nothing but NaN to compare
---@field telling integer cases that passed, and that zeros would have failed
---@field warned { text: string, cases: integer }[] in the order of their first case
---@field by_wording table<string, { text: string, cases: integer }>
local Tally = {}
Tally.__index = Tally

---@param result ropelab.Conformance which it fills in
---@return ropelab.Tally
function Tally.new(result)
  return setmetatable(
    { result = result, all_nan = 0, telling = 0, warned = {}, by_wording = {} },
    Tally
  )
end

---Warnings that differ only in their counts are one. The latest case, a large one, gives the text.
---@param warnings string[] of one case
function Tally:add_warnings(warnings)
  local counted = {}
  for _, text in ipairs(warnings) do
    local wording = text:gsub("%d+", "")
    local entry = self.by_wording[wording]
    if not entry then
      entry = { text = text, cases = 0 }
      self.by_wording[wording], self.warned[#self.warned + 1] = entry, entry
    end
    entry.text, entry.cases = text, entry.cases + (counted[entry] and 0 or 1)
    counted[entry] = true
  end
end

---@param outcome ropelab.Outcome
function Tally:add(outcome)
  local result, reason = self.result, outcome.unsupported
  result.count = result.count + outcome.count
  if reason then
    result.unsupported = result.unsupported + 1
    result.reasons[reason] = (result.reasons[reason] or 0) + 1
  elseif not outcome.failure then
    result.passed = result.passed + 1
    self.telling = self.telling + ((outcome.vacuous or outcome.blank) and 0 or 1)
    if outcome.vacuous and outcome.all_nan then
      self.all_nan = self.all_nan + 1
    elseif outcome.vacuous then
      result.vacuous = result.vacuous + 1
    end
    result.backward = result.backward or outcome.backward
    result.max_abs = math.max(result.max_abs, outcome.max_abs)
    result.max_ulp = math.max(result.max_ulp, outcome.max_ulp)
    self:add_warnings(outcome.warnings)
    for name, size in pairs(outcome.sizes or {}) do
      local range = result.sizes[name] or { least = size, most = size }
      range.least, range.most = math.min(range.least, size), math.max(range.most, size)
      result.sizes[name] = range
    end
  end
end

---Gives the result its `ok` and its warnings.
---@param suite ropelab.Suite
---@param is_whole boolean false if one case was asked for
function Tally:close(suite, is_whole)
  local result, trivial = self.result, suite.trivial or "zeros"
  result.ok = result.passed > 0 and not result.case
  if result.ok and is_whole and self.telling == 0 and result.vacuous + self.all_nan > 0 then
    result.ok = false
    result.reason = self.all_nan > result.vacuous and nonfinite.ALL_NAN
      or ("the bound is so wide that %s would pass every case"):format(trivial)
    return
  elseif result.vacuous > (suite.vacuous_share or 0) * result.passed then
    local template = "in %d of the cases that passed, %s would have passed too"
    table.insert(result.warnings, template:format(result.vacuous, trivial))
  end
  for _, entry in ipairs(self.warned) do
    if entry.text ~= nonfinite.ALL_NAN then -- the warning on NaN has said it
      local others = entry.cases > 1 and (" (one of %d such cases)"):format(entry.cases) or ""
      table.insert(result.warnings, entry.text .. others)
    end
  end
end

return Tally
