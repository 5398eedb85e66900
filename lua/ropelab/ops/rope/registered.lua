-- Calls a registered implementation: asks `supports`, finds its state, and hands it the tensors.
local Registry = require "ropelab.operator.registry"
local errors = require "ropelab.base.errors"
local plan = require "ropelab.ops.rope.plan"
local states = require "ropelab.operator.states"

local registered = {}

local PLAIN_ONLY = "it takes only plain problems (contiguous, out of place, positions from 0)"
local NO_BACKWARD = "it has no backward"

---@param problem? ropelab.Problem
---@return boolean
local function is_empty(problem)
  return not problem or problem.batch * problem.seq * (problem.heads + (problem.kv_heads or 0)) == 0
end

---An option that a `supports` would not think to ask about, unless it was written for these.
---@param problem ropelab.Problem
---@return string|false|nil
local function option_of_axes(problem)
  local rope, positions = problem.rope, problem.positions
  return problem.grid and "a grid"
    or positions and positions.dtype:find "^f" and "floating positions"
    or rope.xpos and "xpos"
    or rope.pairing == "section_half" and "section_half pairing"
    or rope.section_freqs == "restart" and "frequencies that restart"
    or plan.has_matrix(rope) and "a matrix as inv_freq"
    or rope.section_order and rope.axes ~= 3 and "other than 3 sections"
end

---Why an implementation declines a problem, or nil.
---@param impl ropelab.Impl
---@param problem? ropelab.Problem
---@param backward? boolean
---@return string?
function registered.refusal(impl, problem, backward)
  local definition = assert(impl.definition)
  if backward and not definition.backward then
    return NO_BACKWARD
  elseif not problem or is_empty(problem) then
    return nil
  end
  local option = not definition.axes and option_of_axes(problem)
  if option then
    return ("it was registered without axes = true, so it does not take %s"):format(option)
  elseif not definition.supports then
    return not problem.plain and PLAIN_ONLY or nil
  end
  return Registry.refusal(definition, problem)
end

---@param where string
---@param impl ropelab.Impl
---@param problem? ropelab.Problem
---@param backward? boolean
local function admit(where, impl, problem, backward)
  local reason = registered.refusal(impl, problem, backward)
  if reason then
    errors.raise('%s: impl "%s" does not support this call: %s', where, impl.name, reason)
  end
end

---`supports` is asked only here, and so once for each kind of problem.
---@param impl ropelab.Impl
---@param problem ropelab.Problem
---@param where string
---@return any
local function prepare(impl, problem, where)
  admit(where, impl, problem)
  local own = assert(impl.definition).prepare
  return own and own(problem)
end

---@param where string
---@param impl ropelab.Impl
---@param problem? ropelab.Problem
---@return any
local function state_for(where, impl, problem)
  if problem and not is_empty(problem) then
    return states.get(plan.state(where, problem.rope).prepared, impl, problem, prepare, where)
  end
end

---@param where string
---@param impl ropelab.Impl
---@param backward boolean
---@param x ropelab.Tensor[]
---@param y ropelab.Tensor[]
---@param q_problem ropelab.Problem
---@param k_problem? ropelab.Problem
function registered.rotate(where, impl, backward, x, y, q_problem, k_problem)
  admit(where, impl, nil, backward)
  local definition = assert(impl.definition)
  local rotate, joint = definition[backward and "backward" or "forward"], definition.joint
  -- K is accepted before Q is written, so that a refused call changes nothing.
  local q_state, k_state = state_for(where, impl, q_problem), state_for(where, impl, k_problem)
  if not is_empty(q_problem) then
    rotate(joint and x or x[1], joint and y or y[1], q_problem, q_state)
  end
  if not is_empty(k_problem) then
    rotate(x[2], y[2], k_problem, k_state)
  end
end

return registered
