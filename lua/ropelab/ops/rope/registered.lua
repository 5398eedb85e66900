-- Readies a registered implementation for a problem: asks `supports`, and keeps prepared states.
local errors = require "ropelab.base.errors"
local impls = require "ropelab.ops.rope.impls"
local plan = require "ropelab.ops.rope.plan"
local problems = require "ropelab.ops.rope.problem"

---@class ropelab.Prepared
---@field definition ropelab.RopeDefinition
---@field recent { kind: table, state: any }[] the latest used comes first

-- States live in their plan, and go with it. A table with weak keys would keep for ever any plan
-- that its own state refers to.
---@class ropelab.PlanState
---@field prepared? table<string, ropelab.Prepared> by implementation

local registered = {}

-- A decoding loop makes a new problem at every step.
local MAX_STATES = 256

local PLAIN_ONLY = "it takes only plain problems (contiguous, out of place, positions from 0)"

local function do_nothing() end

---@param problem ropelab.Problem
---@return boolean
local function is_empty(problem)
  return problem.batch * problem.seq * problem.heads == 0
end

---Why an implementation declines a problem, or nil.
---@param name string
---@param problem ropelab.Problem
---@param backward? boolean
---@return string?
function registered.refusal(name, problem, backward)
  local definition = assert(impls.find("rope", name).definition)
  if backward and not definition.backward then
    return "it has no backward"
  elseif is_empty(problem) then
    return nil
  elseif not definition.supports then
    return not problem.plain and PLAIN_ONLY or nil
  end
  local supported, reason = definition.supports(problem)
  return not supported and tostring(reason or "its supports function declines") or nil
end

---@param name string
---@param definition ropelab.RopeDefinition
---@param rope ropelab.Rope
---@return table[]
local function recent_states(name, definition, rope)
  local state = plan.state("rope", rope)
  state.prepared = state.prepared or {}
  local prepared = state.prepared[name]
  if not prepared or prepared.definition ~= definition then
    prepared = { definition = definition, recent = {} }
    state.prepared[name] = prepared
  end
  return prepared.recent
end

---@param recent table[]
---@param problem ropelab.Problem
---@return table? # the entry for its kind, now moved to the front
local function recall(recent, problem)
  for i, entry in ipairs(recent) do
    if problems.is_of_kind(problem, entry.kind) then
      if i > 1 then
        table.insert(recent, 1, table.remove(recent, i))
      end
      return entry
    end
  end
end

---Raises if the implementation declines the problem.
---@param where string
---@param name string
---@param problem ropelab.Problem
---@param backward boolean
---@return function rotate
---@return any state
function registered.ready(where, name, problem, backward)
  local definition = assert(impls.find(where, name).definition)
  local rotate = definition[backward and "backward" or "forward"]
  local recent = recent_states(name, definition, problem.rope)
  local entry = rotate and recall(recent, problem)
  if not entry then
    local kind, reason = problems.kind(problem), registered.refusal(name, problem, backward)
    if reason then
      errors.raise('%s: impl "%s" does not support this call: %s', where, name, reason)
    elseif is_empty(problem) then
      return do_nothing
    end
    entry = { kind = kind, state = definition.prepare and definition.prepare(problem) }
    table.insert(recent, 1, entry)
    recent[MAX_STATES + 1] = nil
  end
  return rotate, entry.state
end

return registered
