-- The f64 answer, and judging an output against it.
local call = require "ropelab.ops.rope.call"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local impls = require "ropelab.ops.rope.impls"
local memory = require "ropelab.base.memory"
local plan = require "ropelab.ops.rope.plan"
local validate = require "ropelab.base.validate"
local verdict = require "ropelab.check.verdict"

local C = require("ropelab.base.native").C

---@class ropelab.ReferenceOptions: ropelab.CallOptions
---@field backward? boolean

---@class ropelab.CheckOptions: ropelab.ReferenceOptions
---@field arithmetic? ropelab.Arithmetic selects the derived bound; "exact" by default
---@field atol? number with `rtol`, replaces the derived bound
---@field rtol? number

---@class ropelab.Rope
local Rope = plan.methods

local reference = {}

-- All of a call's options are accepted, so that one table can serve a call and its check.
local REFERENCE_OPTIONS = validate.set(call.OPTIONS, { "backward" })
reference.CHECK_OPTIONS = validate.set(REFERENCE_OPTIONS, { "arithmetic", "atol", "rtol" })

---@param where string
---@param x ropelab.Tensor
---@param y ropelab.Tensor
---@param options ropelab.ReferenceOptions
---@return any
local function start(where, x, y, options)
  local request = call.start(where, x, nil, options)
  request.y[0] = handle.of(where, "y", y)
  request.backward = validate.flag(where, "backward", options.backward)
  return request
end

---The answer in f64, from code that shares nothing with the kernels.
---@param x ropelab.Tensor|ropelab.Tensor[]
---@param options? ropelab.ReferenceOptions
---@return ropelab.Tensor, ropelab.Tensor? # one for each input
function Rope:reference(x, options)
  local where = "rope:reference"
  local state = plan.state(where, self)
  options = validate.options(where, options, REFERENCE_OPTIONS)
  local answers = {}
  for i, input in ipairs { call.split(where, "x", x) } do
    local view = handle.of(where, "x", input)
    answers[i] = handle.allocate(where, view.ndim, view.shape, C.RL_F64, view.device)
    memory.call(where, C.rl_rope_reference, state.native, start(where, input, answers[i], options))
    call.finish(input, options)
  end
  if answers[2] then
    return answers[1], answers[2]
  end
  return answers[1]
end

---@param where string
---@param options table a check's, and privately rl_tolerance's `pair_rtol` and `truncates`
---@return any tolerance
---@return string criterion
local function tolerance_of(where, options)
  local name = options.arithmetic == nil and "exact" or options.arithmetic
  local arithmetic = validate.choice(where, "arithmetic", name, impls.ARITHMETICS)
  if options.atol ~= nil or options.rtol ~= nil then
    return verdict.fixed_tolerance(where, options)
  end
  local derived =
    { arithmetic = arithmetic, pair_rtol = options.pair_rtol, truncates = options.truncates }
  return ffi.new("rl_tolerance", derived), ("the bound for %s arithmetic"):format(name)
end

---Judges one tensor.
---@param where string
---@param rope ropelab.Rope
---@param x ropelab.Tensor
---@param y ropelab.Tensor
---@param options table
---@param wrong? ropelab.Tensor gets 1 at each mismatch, else 0
---@return ropelab.Verdict
function reference.judge(where, rope, x, y, options, wrong)
  local native = plan.state(where, rope).native
  local tolerance, criterion = tolerance_of(where, options)
  local marks, found = wrong and handle.of(where, "wrong", wrong), ffi.new "rl_verdict"
  memory.call(where, C.rl_rope_check, native, start(where, x, y, options), tolerance, marks, found)
  call.finish(x, options)
  return verdict.from_native(found, y.shape, criterion)
end

---@param where string
---@param rope ropelab.Rope
---@param x any
---@param y any
---@param options any
---@return ropelab.Verdict
function reference.check(where, rope, x, y, options)
  plan.state(where, rope)
  options = validate.options(where, options, reference.CHECK_OPTIONS)
  local inputs, outputs = { call.split(where, "x", x) }, { call.split(where, "y", y) }
  if #inputs ~= #outputs then
    errors.raise("%s: y must have one tensor for each of x", where)
  end
  local parts = {}
  for i, input in ipairs(inputs) do
    parts[i] = reference.judge(where, rope, input, outputs[i], options)
  end
  return verdict.merge(parts)
end

---Judges `y` as the rotation of `x`, on their device, by the error that the arithmetic allows.
---@param x ropelab.Tensor|ropelab.Tensor[]
---@param y ropelab.Tensor|ropelab.Tensor[]
---@param options? ropelab.CheckOptions
---@return ropelab.Verdict
function Rope:check(x, y, options)
  return reference.check("rope:check", self, x, y, options)
end

---Every token's position, as an i64 CPU tensor [axes, batch, seq]; see rl_rope_positions.
---@param where string
---@param rope ropelab.Rope
---@param x ropelab.Tensor
---@param options ropelab.CallOptions
---@return ropelab.Tensor
function reference.positions(where, rope, x, options)
  local native = plan.state(where, rope).native
  local positions =
    handle.make(where, C.rl_rope_positions, native, call.start(where, x, nil, options))
  call.finish(x, options)
  return positions
end

return reference
