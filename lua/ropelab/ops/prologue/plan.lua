-- A prologue: a RoPE plan with the norm that goes with it.
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local merge = require("ropelab.base.tables").merge
local ropes = require "ropelab.ops.rope.plan"
local validate = require "ropelab.base.validate"

local C = require("ropelab.base.native").C

---@class ropelab.Norm
---@field type? "rms"|"layer" rms by default
---@field eps? number 1e-6 by default
---@field over? "head"|"token" what one mean runs over; a head by default
---@field weight_offset? number added to the weights; 0 by default
---@field order? "before"|"after" the rotation; before by default
---@field dim? integer only this many first channels of each head are normed
---@field tensors? ("q"|"k"|"v")[] those that are normed; Q and K by default

---@class ropelab.PrologueOptions
---@field rope ropelab.Rope
---@field norm? ropelab.Norm|false

---An immutable description of what comes between the projections and attention.
---@class ropelab.Prologue
---@field rope ropelab.Rope
---@field norm? ropelab.Norm with its defaults filled in; a fresh copy at each reading
local Prologue = {}

---@class ropelab.PrologueState
---@field rope ropelab.Rope
---@field norm? table
---@field native? any the rl_norm
---@field prepared ropelab.States

local plan = { methods = Prologue, TENSORS = { "q", "k", "v" } }

local metatable = { __name = "prologue", __methods = Prologue }

local OPTIONS = validate.set { "rope", "norm" }
local NORM = { type = "rms", eps = 1e-6, over = "head", weight_offset = 0, order = "before" }
local NORM_KEYS = validate.set(NORM, { "dim", "tensors" })
local CHOICES = {
  type = { rms = C.RL_NORM_RMS, layer = C.RL_NORM_LAYER },
  over = { head = C.RL_NORM_OVER_HEAD, token = C.RL_NORM_OVER_TOKEN },
  order = { before = C.RL_NORM_BEFORE, after = C.RL_NORM_AFTER },
}
local BITS = { q = 1, k = 2, v = 4 }

---@param where string
---@param given any
---@param head_dim integer
---@return table
---@return any # its rl_norm
local function read_norm(where, given, head_dim)
  validate.options(where .. ": norm", validate.type(where, "norm", given, "table"), NORM_KEYS)
  local norm = merge(NORM, { tensors = { "q", "k" } }, given)
  ---@type any
  local native = ffi.new "rl_norm"
  for key, choices in pairs(CHOICES) do
    native[key] = validate.choice(where, "norm." .. key, norm[key], choices)
  end
  native.eps = validate.number(where, "norm.eps", norm.eps, 0)
  native.weight_offset = validate.number(where, "norm.weight_offset", norm.weight_offset)
  native.dim = norm.dim == nil and 0 or validate.integer(where, "norm.dim", norm.dim, 1, head_dim)
  local named, listed = {}, validate.list(where, "norm.tensors", norm.tensors)
  for _, name in ipairs(listed) do
    named[name] = validate.choice(where, "each of norm.tensors", name, BITS)
  end
  if not listed[1] then
    errors.raise("%s: norm.tensors is empty; for no norm, leave norm out", where)
  end
  norm.tensors = {}
  for _, name in ipairs(plan.TENSORS) do
    norm.tensors[#norm.tensors + 1] = named[name] and name
    native.tensors = native.tensors + (named[name] or 0)
  end
  return norm, native
end

---@param where string
---@param options any
---@return ropelab.Prologue
function plan.make(where, options)
  options = validate.options(where, options, OPTIONS)
  if not ropes.is_plan(options.rope) then
    validate.fail(where, "rope", "a plan from rl.rope or rl.rope_from_config", options.rope)
  end
  local state = { rope = options.rope, prepared = {} }
  if options.norm then
    state.norm, state.native = read_norm(where, options.norm, options.rope.head_dim)
  end
  return setmetatable({ _state = state }, metatable)
end

---Makes the step before attention: a norm of Q and K, RoPE, and at each call perhaps a scale, a
---narrower dtype and a paged cache.
---@param options ropelab.PrologueOptions
---@return ropelab.Prologue
function plan.new(options)
  return plan.make("rl.prologue", options)
end

---The private side of an argument that must be a prologue.
---@param where string
---@param prologue any
---@return ropelab.PrologueState
function plan.state(where, prologue)
  if getmetatable(prologue) ~= metatable then
    local expected = "one from rl.prologue (call methods with a colon)"
    validate.fail(where, "the prologue", expected, prologue)
  end
  return prologue._state
end

---@param norm? table
---@param name string
---@return boolean
function plan.is_normed(norm, name)
  return norm ~= nil and table.concat(norm.tensors):find(name) ~= nil
end

---@param prologue any
---@param key any
---@return any
function metatable.__index(prologue, key)
  local state = prologue._state
  if key == "norm" then
    return state.norm and merge(state.norm, { tensors = merge(state.norm.tensors) })
  end
  return key == "rope" and state.rope or Prologue[key]
end

function metatable.__newindex()
  errors.raise "prologue: it cannot change; rl.prologue makes another"
end

---@param prologue ropelab.Prologue
---@return string
function metatable.__tostring(prologue)
  local norm = plan.state("prologue", prologue).norm
  if not norm then
    return "prologue: no norm\n" .. tostring(prologue.rope)
  end
  return ("prologue: %s norm of %s over %sa %s, %s the rotation, eps %g%s\n%s"):format(
    norm.type,
    table.concat(norm.tensors, ", "),
    norm.dim and ("the first %d channels in "):format(norm.dim) or "",
    norm.over,
    norm.order,
    norm.eps,
    norm.weight_offset ~= 0 and (", weights %g + w"):format(norm.weight_offset) or "",
    tostring(prologue.rope)
  )
end

return plan
