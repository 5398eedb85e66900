-- What a run has done so far, kept where it outlives the process that did it. A record is a line:
-- its kind, its subject and a JSON value, each followed by a tab. A torn one lacks the last tab.
local errors = require "ropelab.base.errors"
local host = require "ropelab.host"
local json = require "ropelab.base.json"

local journal = {}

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
---@field sweeps table<string, string> each sweep's description as JSON, by its number
---@field rows table<string, string> each finished unit's rows as JSON
---@field failures table<string, ropelab.Failure[]> by unit
---@field attempt? ropelab.Attempt the unit under way
---@field sweep? { number: string, header: string } the sweep under way
---@field target? { unit: string, part?: string } the latest failure, until a restart reaches it
---@field fault? string the GPU fault that ended the unit under way
---@field expanded? boolean the script has asked for points, so `--set` had its effect
---@field ended? boolean the script has run to its end
---@field stopped? boolean a sweep was given up before its last point

---@type integer?
local descriptor

---@type table<string, fun(history: ropelab.History, subject: string, value: string)>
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
  described = function(history, number, value)
    history.sweeps[number] = value
  end,
  entered = function(history, number, value)
    history.sweep = { number = number, header = value }
  end,
  left = function(history)
    history.sweep, history.attempt = nil, nil
  end,
  began = function(history, unit)
    history.attempt = { unit = unit, parts = {} }
  end,
  checking = function(history, _, value)
    history.attempt.part = json.decode(value, "journal")
    table.insert(history.attempt.parts, history.attempt.part)
  end,
  checked = function(history)
    history.attempt.part = nil
  end,
  finished = function(history, unit, value)
    history.rows[unit], history.attempt = value, nil
  end,
  faulted = function(history, _, value)
    history.fault = json.decode(value, "journal")
  end,
  failed = function(history, unit, value)
    local failure = json.decode(value, "journal")
    history.failures[unit] = history.failures[unit] or {}
    table.insert(history.failures[unit], failure)
    history.target = { unit = unit, part = failure.part }
    history.attempt, history.fault = nil, nil
  end,
  reached = function(history)
    history.target = nil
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
    local record = ("\n%s\t%s\t%s\t"):format(kind, subject or "", json.encode(value))
    local ok, problem = host.log_append(descriptor, record)
    if not ok then
      errors.raise("cannot write the journal: %s", problem)
    end
  end
end

---@return ropelab.History
function journal.read()
  local history = { sweeps = {}, rows = {}, failures = {} }
  local text = descriptor and assert(host.log_read(descriptor)) or ""
  for kind, subject, value in text:gmatch "\n(%a+)\t([^\t\n]*)\t([^\t\n]*)\t" do
    EFFECTS[kind](history, subject, value)
  end
  return history
end

---What the processes before this one did. The supervisor sets it for each new one.
---@type ropelab.History
journal.past = journal.read()

return journal
