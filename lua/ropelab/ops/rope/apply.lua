-- Rotating tensors, forward and backward.
local call = require "ropelab.ops.rope.call"
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local impls = require "ropelab.ops.rope.impls"
local memory = require "ropelab.base.memory"
local plan = require "ropelab.ops.rope.plan"
local problems = require "ropelab.ops.rope.problem"
local registered = require "ropelab.ops.rope.registered"
local validate = require "ropelab.base.validate"

local C = require("ropelab.base.native").C

---@class ropelab.Rope
local Rope = plan.methods

---@param where string
---@param x ropelab.Tensor
---@return ropelab.Tensor
local function allocate_like(where, x)
  local view = handle.of(where, "x", x)
  return handle.allocate(where, view.ndim, view.shape, view.dtype, view.device)
end

---Sets the call's outputs, and makes them unless `out` or `inplace` says where they are.
---@param where string
---@param request any
---@param first ropelab.Tensor
---@param second? ropelab.Tensor
---@param options ropelab.CallOptions
---@return ropelab.Tensor, ropelab.Tensor?
local function set_outputs(where, request, first, second, options)
  call.set_outputs(where, options)
  if options.out then
    return call.split(where, "out", options.out)
  elseif not options.inplace then
    first, second = allocate_like(where, first), second and allocate_like(where, second)
    request.y[0] = handle.of(where, "out", first)
    request.y[1] = second and handle.of(where, "out", second)
  end
  return first, second
end

---Checks a call as C would, and ends it, since a registered function may start others.
---@param where string
---@param rope ropelab.Rope
---@param request any
---@param options ropelab.CallOptions
---@param definition table
---@return ropelab.Problem, ropelab.Problem?
local function read_problems(where, rope, request, options, definition)
  memory.call(where, C.rl_rope_validate, plan.state(where, rope).native, request)
  local first, second = problems.describe(rope, request, options, definition)
  call.finish()
  return first, second
end

---@param where string
---@param rope ropelab.Rope
---@param x any
---@param options any
---@param backward boolean
---@return ropelab.Tensor, ropelab.Tensor?
local function apply(where, rope, x, options, backward)
  local state = plan.state(where, rope)
  options = validate.options(where, options, call.OPTIONS)
  local q, k = call.split(where, "x", x)
  local request = call.start(where, rope, q, k, options)
  request.backward = backward
  local impl = options.impl and impls.find(where, options.impl)
  local definition = impl and impl.definition
  if options.config ~= nil and not definition then
    call.set_config(where, options.config)
  end
  local q_out, k_out = set_outputs(where, request, q, k, options)
  if impl and definition then
    local q_problem, k_problem = read_problems(where, rope, request, options, definition)
    registered.rotate(where, impl, backward, { q, k }, { q_out, k_out }, q_problem, k_problem)
  else
    memory.call(where, C.rl_rope_apply, state.native, request)
    call.finish(x, options)
  end
  if k_out then
    return q_out, k_out
  end
  return q_out
end

---Why an implementation declines a call, or nil if it takes it. Runs neither it nor its `prepare`.
---@param name string
---@param rope ropelab.Rope
---@param x any
---@param options any
---@param backward? boolean
---@return string?
local function unsupported(name, rope, x, options, backward)
  local where = backward and "rope:backward" or "rope:forward"
  local impl = impls.find(where, name)
  if not impl.definition then
    return nil
  end
  options = validate.options(where, options, call.OPTIONS)
  local q, k = call.split(where, "x", x)
  local request = call.start(where, rope, q, k, options)
  local outputs = { set_outputs(where, request, q, k, options) }
  local q_problem, k_problem = read_problems(where, rope, request, options, impl.definition)
  if not options.out and not options.inplace then
    for _, made in ipairs(outputs) do
      made:free()
    end
  end
  return registered.refusal(impl, q_problem, backward) or registered.refusal(impl, k_problem)
end

---Rotates a tensor, or { q, k } in one launch. A new output is contiguous.
---@param x ropelab.Tensor|ropelab.Tensor[]
---@param options? ropelab.CallOptions
---@return ropelab.Tensor, ropelab.Tensor? # one for each input
function Rope:forward(x, options)
  return apply("rope:forward", self, x, options, false)
end

---The gradient of `forward`: its transpose, applied to the gradient of its output.
---@param dy ropelab.Tensor|ropelab.Tensor[]
---@param options? ropelab.CallOptions
---@return ropelab.Tensor, ropelab.Tensor? # one for each input
function Rope:backward(dy, options)
  return apply("rope:backward", self, dy, options, true)
end

---The launch parameters that `fused` would use for this call, and the name of its kernel.
---@param x ropelab.Tensor|ropelab.Tensor[]
---@param options? ropelab.CallOptions
---@return ropelab.RopeConfig
---@return string kernel
function Rope:config(x, options)
  local where = "rope:config"
  local state = plan.state(where, self)
  options = validate.options(where, options, call.OPTIONS)
  local first, second = call.split(where, "x", x)
  local request = call.start(where, self, first, second, options)
  call.set_outputs(where, options)
  if options.config ~= nil then
    call.set_config(where, options.config)
  end
  ---@type any
  local chosen = ffi.new "rl_rope_config"
  memory.call(where, C.rl_rope_choose_config, state.native, request, chosen)
  local kernel = ffi.new "const char *[1]"
  memory.call(where, C.rl_rope_choose_kernel, state.native, request, kernel)
  call.finish(x, options)
  local config = {}
  for _, key in ipairs(call.CONFIG_SIZES) do
    config[key] = chosen[key] > 0 and chosen[key] or nil
  end
  config.overlap = chosen.overlap ~= 0 or nil
  if chosen.no_bulk ~= 0 then
    config.bulk = false
  end
  return config, ffi.string(kernel[0])
end

return { unsupported = unsupported }
