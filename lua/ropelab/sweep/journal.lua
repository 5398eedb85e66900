-- What a run has done so far, kept where it outlives the process that did it. A record is a line:
-- its kind, its subject and a JSON value, each followed by a tab. A torn one lacks the last tab.
local errors = require "ropelab.base.errors"
local host = require "ropelab.host"
local record = require "ropelab.base.record"

local journal = {}

-- The part of a unit that is no implementation's, so that a crash in it fails none.
journal.CHORE = "(compiling ahead)"

---@class ropelab.Failure
---@field status "crashed"|"timeout"
---@field reason string
---@field part? string the implementation to blame; absent if none can be singled out
---@field parts string[] the implementations that had been started

---@class ropelab.Attempt
---@field unit string
---@field part? string the implementation being checked
---@field parts string[]

---@class ropelab.History
---@field sweeps table<integer, ropelab.SweepRecord> by number
---@field rows table<integer, table<integer, ropelab.Row[]>> by sweep, then by point
---@field failures table<string, ropelab.Failure[]> by unit
---@field findings table<string, { name: string, finding: table }[]> by unit: checks not to repeat
---@field origins table<integer, number> by sweep: when the clock of its budget read 0
---@field attempt? ropelab.Attempt the unit under way
---@field sweep? { number: integer, header: ropelab.Header } the sweep under way
---@field targets table<string, string|true> by unit, the failed part, until a restart reaches it
---@field astray integer the failures since a restart last reached one
---@field bytes integer how much of the journal this covers
---@field fault? string the GPU fault that ended the unit under way
---@field expanded? boolean the script has asked for points, so `--set` had its effect
---@field ended? boolean the script has run to its end
---@field stopped? boolean a sweep was given up before its last point

---@type integer?
local descriptor

---@param lists table<string, any[]>
---@param key string
---@param item any
local function push(lists, key, item)
  lists[key] = lists[key] or {}
  table.insert(lists[key], item)
end

---@param unit string
---@return integer sweep
---@return integer point
function journal.numbers(unit)
  local sweep, point = unit:match "^(%d+):(%d+)"
  return assert(tonumber(sweep)), assert(tonumber(point))
end

---@type table<string, fun(history: ropelab.History, subject: string, value: any)>
local EFFECTS = {
  expanded = function(history)
    history.expanded = true
  end,
  ended = function(history)
    history.ended = true
  end,
  stopped = function(history)
    history.stopped = true
  end,
  described = function(history, _, sweep)
    history.sweeps[sweep.number], history.rows[sweep.number] = sweep, {}
  end,
  entered = function(history, _, sweep)
    history.sweep = sweep
  end,
  clocked = function(history, sweep, origin)
    history.origins[assert(tonumber(sweep))] = origin
  end,
  left = function(history)
    history.sweep, history.attempt = nil, nil
  end,
  began = function(history, unit)
    history.attempt = { unit = unit, parts = {} }
  end,
  checking = function(history, _, name)
    history.attempt.part = name
    history.attempt.parts[#history.attempt.parts + 1] = name ~= journal.CHORE and name or nil
  end,
  checked = function(history, _, kept)
    history.attempt.part = nil
    if kept then
      push(history.findings, history.attempt.unit, kept)
    end
  end,
  finished = function(history, unit, rows)
    local sweep, point = journal.numbers(unit)
    history.rows[sweep][point], history.attempt = rows, nil
  end,
  faulted = function(history, _, reason)
    history.fault = reason
  end,
  failed = function(history, unit, failure)
    push(history.failures, unit, failure)
    history.targets[unit], history.astray = failure.part or true, history.astray + 1
    history.attempt, history.fault = nil, nil
  end,
  reached = function(history, unit)
    history.targets[unit], history.astray = nil, 0
  end,
}

---Starts to keep records. Until then they are dropped, as in specs.
function journal.open()
  local problem
  descriptor, problem = host.log_open()
  if not descriptor then
    errors.raise("cannot start the journal: %s", problem)
  end
end

---@param kind string a key of `EFFECTS`
---@param subject? string|integer
---@param value? any
function journal.add(kind, subject, value)
  if descriptor then
    local text = value == nil and "" or record.encode { value = value }
    local line = ("\n%s\t%s\t%s\t"):format(kind, subject or "", text)
    local ok, problem = host.log_append(descriptor, line)
    if not ok then
      errors.raise("cannot write the journal: %s", problem)
    end
  end
end

---Reads the journal, or only what a history lacks.
---@param history? ropelab.History to bring up to date
---@return ropelab.History
function journal.read(history)
  history = history
    or {
      sweeps = {},
      rows = {},
      failures = {},
      findings = {},
      origins = {},
      targets = {},
      astray = 0,
      bytes = 0,
    }
  local text = descriptor and assert(host.log_read(descriptor, history.bytes)) or ""
  history.bytes = history.bytes + #text
  for kind, subject, line in text:gmatch "\n(%a+)\t([^\t\n]*)\t([^\t\n]*)\t" do
    EFFECTS[kind](history, subject, line ~= "" and record.decode(line, "journal").value or nil)
  end
  return history
end

---What the processes before this one did. The supervisor keeps it up to date, and each new
---worker inherits it ready to use, so that no record is read twice.
---@type ropelab.History
journal.past = journal.read()

return journal
