-- Running a prologue, by a built-in implementation or a registered one.
local Registry = require "ropelab.operator.registry"
local calls = require "ropelab.ops.prologue.call"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local merge = require("ropelab.base.tables").merge
local native = require "ropelab.ops.prologue.native"
local plan = require "ropelab.ops.prologue.plan"
local states = require "ropelab.operator.states"
local unfused = require "ropelab.ops.prologue.unfused"
local validate = require "ropelab.base.validate"

---What a registered implementation is told about a call.
---@class ropelab.PrologueProblem
---@field prologue ropelab.Prologue
---@field tensors table<string, any> the same as `t`
---@field places table the call's positions, grid, offset, cu_seqlens and cp, as it gave them
---@field cache? string its layout
---@field backward boolean
---@field dtype ropelab.Dtype of the inputs
---@field device string
---@field contiguous boolean true if every tensor is
---@field plain boolean also with Q or K, out of place, from position 0, and with no cache, scale
---or other dtype
---@field config any

---@class ropelab.PrologueDefinition
---@field run fun(t: table<string, any>, p: ropelab.PrologueProblem, state: any) forward
---@field backward? fun(t: table<string, any>, p: ropelab.PrologueProblem, state: any)
---@field supports? fun(p: ropelab.PrologueProblem): any, string? by default, plain problems only
---@field prepare? fun(p: ropelab.PrologueProblem): any makes `state`, once for each kind of problem
---@field arithmetic? "exact"|"f32_angles"|"dtype" "f32_angles" by default

---@class ropelab.Prologue
local Prologue = plan.methods

local apply = {}

local PLAIN_ONLY = "it takes only plain problems (contiguous, with Q or K, out of place, "
  .. "positions from 0, and no cache, scale or other dtype)"

apply.ARITHMETICS = validate.set { "exact", "f32_angles", "dtype" }
local registry = Registry.new {
  required = "run",
  optional = { backward = "function" },
  arithmetics = apply.ARITHMETICS,
  arithmetic = "f32_angles",
}
registry:add { name = "fused", id = 0, arithmetic = "exact" }
registry:add { name = "unfused", id = 1, arithmetic = "dtype" }
apply.registry = registry

---@param call ropelab.PrologueCall
---@return ropelab.PrologueProblem
local function describe(call)
  local t, contiguous, is_simple = call.t, true, not (call.layout or next(call.places))
  for _, value in pairs(t) do
    contiguous = contiguous and (not handle.is_tensor(value) or value:is_contiguous())
  end
  for _, names in pairs(calls.NAMES) do
    local from = t[call.backward and names.dy or names.x]
    local to = t[call.backward and names.dx or names.out]
    is_simple = is_simple
      and t[names.scale] == nil
      and (not to or to.dtype == from.dtype and to:address() ~= from:address())
  end
  local x = t.q or t.k or t.v
  return {
    prologue = call.prologue,
    tensors = t,
    places = call.places,
    cache = call.layout,
    backward = call.backward,
    dtype = x.dtype,
    device = x.device,
    contiguous = contiguous,
    plain = contiguous and is_simple and (t.q or t.k) ~= nil,
    config = call.config,
  }
end

---@param impl ropelab.Impl a registered one
---@param problem ropelab.PrologueProblem
---@return string?
local function refusal(impl, problem)
  local definition = assert(impl.definition)
  if problem.backward and not definition.backward then
    return "it has no backward"
  elseif not definition.supports then
    return not problem.plain and PLAIN_ONLY or nil
  end
  return Registry.refusal(definition, problem)
end

---@param impl ropelab.Impl
---@param call ropelab.PrologueCall a valid one
---@return string? # why it declines; nil if it does not
function apply.unsupported(impl, call)
  return impl.definition and refusal(impl, describe(call))
end

---@param impl ropelab.Impl
---@param problem ropelab.PrologueProblem
---@param where string
---@return any
local function prepare(impl, problem, where)
  local reason, own = refusal(impl, problem), assert(impl.definition).prepare
  if reason then
    errors.raise('%s: impl "%s" does not support this call: %s', where, impl.name, reason)
  end
  return own and own(problem)
end

---@param where string
---@param call ropelab.PrologueCall
---@param name? any of the implementation
function apply.run(where, call, name)
  local impl = registry:find(where, name == nil and "fused" or name)
  if impl.name == "fused" then
    return native.run(where, call)
  end
  native.choose(where, call)
  if impl.definition then
    local problem = describe(call)
    local state =
      states.get(plan.state(where, call.prologue).prepared, impl, problem, prepare, where)
    impl.definition[call.backward and "backward" or "run"](merge(call.t), problem, state)
  elseif call.config ~= nil then
    errors.raise("%s: impl unfused takes no config", where)
  else
    unfused(where, call)
  end
end

---Norms and rotates Q and K, and stores K and V in the cache if there is one, in one launch.
---@param inputs ropelab.PrologueTensors
---@param options? ropelab.PrologueCallOptions
---@return ropelab.PrologueTensors # `q`, `k`, and `v` if it changes; but none that went to a cache
function Prologue:forward(inputs, options)
  local where = "prologue:forward"
  options = validate.options(where, options, calls.FORWARD_OPTIONS)
  local call, results = calls.forward(where, self, inputs, options)
  apply.run(where, call, options.impl)
  return results
end

---The gradients of the norm and the rotation. Two runs give the same bits.
---@param inputs ropelab.PrologueTensors those of `forward`
---@param gradients ropelab.PrologueTensors of its outputs; `inplace` overwrites these
---@param options? ropelab.PrologueCallOptions
---@return ropelab.PrologueTensors # by the name of each input; in f32 for weights and biases
function Prologue:backward(inputs, gradients, options)
  local where = "prologue:backward"
  options = validate.options(where, options, calls.BACKWARD_OPTIONS)
  local call, results = calls.backward(where, self, inputs, gradients, options)
  apply.run(where, call, options.impl)
  return results
end

---The launch parameters that `fused` would use for this forward call, and the name of its kernel.
---@param inputs ropelab.PrologueTensors
---@param options? ropelab.PrologueCallOptions
---@return ropelab.RopeConfig
---@return string kernel
function Prologue:config(inputs, options)
  local where = "prologue:config"
  options = validate.options(where, options, calls.FORWARD_OPTIONS)
  local choice = native.choose(where, (calls.forward(where, self, inputs, options)), options.config)
  local config = { overlap = choice.config.overlap ~= 0 or nil }
  for _, key in ipairs { "vector_bytes", "block_size", "threads" } do
    config[key] = choice.config[key] > 0 and choice.config[key] or nil
  end
  return config, ffi.string(choice.kernel)
end

---Adds an implementation, whose name then works for every prologue wherever "fused" does.
---@param name string
---@param definition ropelab.PrologueDefinition
function Prologue:register(name, definition)
  plan.state("prologue:register", self)
  registry:register("prologue:register", name, definition)
end

---The names that `impl` accepts.
---@return string[]
function Prologue:impls()
  plan.state("prologue:impls", self)
  return registry:names()
end

return apply
