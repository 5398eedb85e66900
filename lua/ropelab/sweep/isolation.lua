-- Runs one unit of work, such as a point, so that a crash, GPU fault or time-out in it becomes
-- rows. It notes in the journal what it begins, and after a restart it steps round what failed.
local device = require "ropelab.base.device"
local finally = require "ropelab.base.finally"
local host = require "ropelab.host"
local journal = require "ropelab.sweep.journal"
local native = require "ropelab.base.native"
local settings = require "ropelab.base.settings"

local isolation = {}

---@class ropelab.Unit
---@field id string
---@field failures table<string, ropelab.Failure> of earlier attempts, by implementation
---@field part? string
---@field parts string[]
---@field was_faulted boolean
---@field findings? table<string, table|false> by implementation: an earlier attempt's first check,
---or false once it has had one in this attempt

-- After so many failures at one point, a restart no longer repeats the checks that were finished.
local FAILURES_BEFORE_REUSE = 3

---@type ropelab.Unit?
local current

---@type ropelab.Unit stands in for the unit under way while work runs aside from it
local ASIDE = { id = "", failures = {}, parts = {}, was_faulted = false }

---Ends the silence of a restart, if this is where the last process stopped.
---@param id string
---@param part? string nil for the unit's end, which is past all its parts
local function reach(id, part)
  local target = journal.past.targets[id]
  if target and (part == nil or part == target) then
    journal.past.targets[id] = nil
    host.mute(false)
    journal.add("reached", id)
  end
end

---Waits for the GPU, since work that raised may have left a kernel running.
---@param unit ropelab.Unit
---@return string? # the fault, if it came to light only now
local function late_fault(unit)
  if not native.faulted and not unit.was_faulted then
    local _, problem = pcall(device.sync)
    return native.faulted and tostring(problem) or nil
  end
end

---@param result any
---@return boolean # whether it is the outcome of a check, and plain enough for the journal
local function is_finding(result)
  if type(result) ~= "table" or type(result.ok) ~= "boolean" or getmetatable(result) then
    return false
  end
  for _, value in pairs(result) do
    if type(value) ~= "string" and type(value) ~= "number" and type(value) ~= "boolean" then
      return false
    end
  end
  return true
end

---Runs one implementation's share of the unit under way. If the process dies here, the unit is
---tried again without it.
---@param name string
---@param body function
---@param ... any
---@return any # the body's first result
function isolation.part(name, body, ...)
  local unit = current
  if not unit or unit == ASIDE then
    return body(...)
  elseif unit.failures[name] then
    reach(unit.id, name)
    error(unit.failures[name].reason, 0)
  end
  local earlier = unit.findings and unit.findings[name]
  local is_kept = unit.findings and earlier == nil
  if unit.findings then
    unit.findings[name] = false
  end
  if earlier then
    return earlier
  end
  unit.part, unit.parts[#unit.parts + 1] = name, name ~= journal.CHORE and name or nil
  journal.add("checking", nil, name)
  local ok, result = pcall(body, ...)
  local fault = not ok and late_fault(unit)
  if native.faulted == unit.was_faulted then
    unit.part = nil
    is_kept = is_kept and ok and is_finding(result)
    journal.add("checked", nil, is_kept and { name = name, finding = result } or nil)
  end
  if not ok then
    error(fault or result, 0)
  end
  return result
end

---@param row ropelab.Row
---@param failure ropelab.Failure
---@return ropelab.Row
local function mark(row, failure)
  row.status, row.reason = failure.status, failure.reason
  return row
end

---The rows of a unit that cannot be tried again.
---@param unit ropelab.Unit
---@param failure ropelab.Failure
---@param new_row fun(impl?: string): ropelab.Row
---@return ropelab.Row[]
local function failed_rows(unit, failure, new_row)
  local rows, seen = {}, { [journal.CHORE] = true }
  local names = { failure.part }
  if not failure.part then
    for i, kept in ipairs(journal.past.findings[unit.id] or {}) do
      names[i] = kept.name
    end
    table.move(failure.parts, 1, #failure.parts, #names + 1, names)
  end
  local is_whole = #names == 0
  for _, earlier in ipairs(journal.past.failures[unit.id] or {}) do
    names[#names + 1] = earlier.part
  end
  for _, name in ipairs(names) do
    if not seen[name] then
      rows[#rows + 1], seen[name] = mark(new_row(name), unit.failures[name] or failure), true
    end
  end
  if is_whole or #rows == 0 then
    rows[#rows + 1] = mark(new_row(), failure)
  end
  return rows
end

---@param rows ropelab.Row[]
---@return string? # the reason of the first that raised
local function first_error(rows)
  for _, row in ipairs(rows) do
    if row.status == "error" then
      return row.reason
    end
  end
end

---@param unit ropelab.Unit
---@param body fun(): ropelab.Row[]
---@param new_row fun(impl?: string): ropelab.Row
---@return ropelab.Row[]
---@return string? fault
local function attempt(unit, body, new_row)
  io.stdout:flush()
  journal.add("began", unit.id)
  current = unit
  host.watch(true)
  local ok, result = pcall(body)
  local problem = not ok and tostring(result) or ok and first_error(result)
  problem = problem and late_fault(unit) or problem
  isolation.release()

  if native.faulted and not unit.was_faulted then
    local reason = problem and problem:find "GPU fault" and problem or native.message()
    if settings.supervised then
      journal.add("faulted", nil, reason)
      host.abandon()
    end
    local failure = { status = "crashed", reason = reason, part = unit.part, parts = unit.parts }
    return failed_rows(unit, failure, new_row), reason
  elseif not ok then
    error(result, 0)
  end
  for _, row in ipairs(result) do
    if unit.failures[row.impl] then
      mark(row, unit.failures[row.impl])
    end
  end
  return result
end

---Gives the rows of a unit that no earlier process has finished.
---@param id string names the unit alike in every process of the run
---@param body fun(): ropelab.Row[]
---@param new_row fun(impl?: string): ropelab.Row makes a row for a failure
---@return ropelab.Row[]
---@return string? fault a GPU fault that no restart will mend, so the work must stop
function isolation.run(id, body, new_row)
  if settings.restarted and not journal.past.targets[id] then
    host.mute(false) -- new work, which another order of sweeps has put before the failure
  end
  local unit, fatal = { id = id, failures = {}, parts = {}, was_faulted = native.faulted }, nil
  for _, failure in ipairs(journal.past.failures[id] or {}) do
    if failure.part then
      unit.failures[failure.part] = failure
    else
      fatal = failure
    end
  end
  if #(journal.past.failures[id] or {}) >= FAILURES_BEFORE_REUSE then
    unit.findings = {}
    for _, kept in ipairs(journal.past.findings[id] or {}) do
      unit.findings[kept.name] = kept.finding
    end
  end
  local rows, fault
  if fatal then
    rows = failed_rows(unit, fatal, new_row)
  else
    rows, fault = attempt(unit, body, new_row)
  end
  reach(id)
  journal.add("finished", id, rows)
  return rows, fault
end

---Gives the unit under way its whole time limit again.
function isolation.rewind()
  if current and current ~= ASIDE then
    host.watch(true)
  end
end

---Forgets the unit under way, and stops its clock.
function isolation.release()
  host.watch(false)
  current = nil
end

---@return boolean # whether a unit is under way
function isolation.is_busy()
  return current ~= nil
end

---Runs work inside a unit without letting its parts pass for the unit's own.
---@param body function
---@return any # the body's first result
function isolation.aside(body)
  local unit = current
  current = ASIDE
  return finally(body, function()
    current = unit
  end)
end

return isolation
