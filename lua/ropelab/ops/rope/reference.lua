-- The f64 answer, and judging an output against it.
local call = require "ropelab.ops.rope.call"
local create = require "ropelab.tensor.create"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local impls = require "ropelab.ops.rope.impls"
local memory = require "ropelab.base.memory"
local merge = require("ropelab.base.tables").merge
local plan = require "ropelab.ops.rope.plan"
local storage = require "ropelab.tensor.storage"
local validate = require "ropelab.base.validate"
local verdict = require "ropelab.check.verdict"

local C = require("ropelab.base.native").C

---@class ropelab.ReferenceOptions: ropelab.CallOptions
---@field backward? boolean

---@class ropelab.CheckOptions: ropelab.ReferenceOptions
---@field arithmetic? ropelab.Arithmetic|"auto" selects the derived bound; "exact" by default
---@field atol? number with `rtol`, replaces the derived bound
---@field rtol? number

---@class ropelab.Rope
local Rope = plan.methods

local reference = {}

-- "auto" starts from the tightest bound. Only an explanation may loosen it.
local ARITHMETICS = merge(impls.ARITHMETICS, { auto = C.RL_ARITHMETIC_EXACT })

-- All of a call's options are accepted, so that one table can serve a call and its check.
local REFERENCE_OPTIONS = validate.set(call.OPTIONS, { "backward" })
reference.CHECK_OPTIONS = validate.set(REFERENCE_OPTIONS, { "arithmetic", "atol", "rtol" })

---@param where string
---@param rope ropelab.Rope
---@param x ropelab.Tensor
---@param y ropelab.Tensor
---@param options ropelab.ReferenceOptions
---@return any
local function start(where, rope, x, y, options)
  local request = call.start(where, rope, x, nil, options)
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
  plan.state(where, self)
  options = validate.options(where, options, REFERENCE_OPTIONS)
  local answers = {}
  for i, input in ipairs { call.split(where, "x", x) } do
    local view = handle.of(where, "x", input)
    answers[i] = handle.allocate(where, view.ndim, view.shape, C.RL_F64, view.device)
    local native = plan.state(where, plan.for_tensor(self, i)).native
    memory.call(where, C.rl_rope_reference, native, start(where, self, input, answers[i], options))
    call.finish(input, options)
  end
  if answers[2] then
    return answers[1], answers[2]
  end
  return answers[1]
end

---@param where string
---@param options table a check's, and privately `pair_rtol`, `truncates`, and `steps`, which is
---RL_ARITHMETIC_STEPS' allowance for underflow
---@return any tolerance
---@return string criterion
local function tolerance_of(where, options)
  local name = options.arithmetic == nil and "exact" or options.arithmetic
  local arithmetic = validate.choice(where, "arithmetic", name, ARITHMETICS)
  if options.atol ~= nil or options.rtol ~= nil then
    return verdict.fixed_tolerance(where, options)
  end
  local derived = ffi.new("rl_tolerance", {
    arithmetic = options.steps and C.RL_ARITHMETIC_STEPS or arithmetic,
    atol = options.steps or 0,
    pair_rtol = options.pair_rtol,
    truncates = options.truncates,
  })
  return derived, ("the bound for %s arithmetic"):format(name == "auto" and "exact" or name)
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
  memory.call(
    where,
    C.rl_rope_check,
    native,
    start(where, rope, x, y, options),
    tolerance,
    marks,
    found
  )
  call.finish(x, options)
  return verdict.from_native(found, y.shape, criterion)
end

-- Outputs that take no rotating. A check that shows anything fails them.
local TRIVIAL = {
  { keeps_x = true, why = "x itself would pass too, as where every token is at position 0" },
  { why = "the allowance is so wide that zeros would pass too" },
}

---The worst element nearly always settles it, and else one head, so all of x is rarely read again.
---@param where string
---@param rope ropelab.Rope
---@param x ropelab.Tensor
---@param dtype string of the output
---@param options table
---@param worst? ropelab.WorstElement of the real output
---@param trivial { keeps_x: boolean? } x itself, or else zeros
---@return boolean
local function would_pass(where, rope, x, dtype, options, worst, trivial)
  if not worst then
    return true
  end
  local value = trivial.keeps_x and x:get(unpack(worst.index)) or 0
  if math.abs(value - worst.want) > worst.allowed then
    return false
  end
  local zero = create.full({}, 0, { dtype = dtype, device = x.device })
  local head, passes = x:narrow(assert(rope.layout:find "h"), 1, 1), true
  for _, part in ipairs(plan.has_head_angles(rope) and { x } or { head, x }) do
    if passes then
      local y = trivial.keeps_x and part:to { dtype = dtype } or zero:expand(part.shape)
      passes = reference.judge(where, rope, part, y, options).ok
      y:free()
    end
  end
  storage.free { zero, head }
  return passes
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
    parts[i] = reference.judge(where, plan.for_tensor(rope, i), input, outputs[i], options)
  end
  local worsts = {}
  for i, part in ipairs(parts) do
    worsts[i] = part.worst
  end
  local total = verdict.merge(parts)
  for _, trivial in ipairs(TRIVIAL) do
    local passes = total.ok and not total.vacuous
    for i, input in ipairs(inputs) do
      passes = passes
        and would_pass(
          where,
          plan.for_tensor(rope, i),
          input,
          outputs[i].dtype,
          options,
          worsts[i],
          trivial
        )
    end
    if passes then
      verdict.mark_vacuous(total, trivial.why)
    end
  end
  return total
end

---Judges `y` as the rotation of `x`, on their device, by the error that the arithmetic allows.
---@param x ropelab.Tensor|ropelab.Tensor[]
---@param y ropelab.Tensor|ropelab.Tensor[]
---@param options? ropelab.CheckOptions
---@return ropelab.Verdict
function Rope:check(x, y, options)
  local found = reference.check("rope:check", self, x, y, options)
  if not (options and options.arithmetic == "auto") or options.atol or options.rtol then
    return found
  elseif found.worst and not found.ok then
    -- A looser bound may hide a fault, so it is granted only where none lies beneath the rounding.
    return self:explain(x, y, options)
  end
  found.arithmetic = "exact"
  return found
end

---Every token's position, as a CPU tensor [axes, batch, seq] in i64 or f64; see rl_rope_positions.
---@param where string
---@param rope ropelab.Rope
---@param x ropelab.Tensor
---@param options ropelab.CallOptions
---@return ropelab.Tensor
function reference.positions(where, rope, x, options)
  local native = plan.state(where, rope).native
  local positions =
    handle.make(where, C.rl_rope_positions, native, call.start(where, rope, x, nil, options))
  call.finish(x, options)
  return positions
end

return reference
