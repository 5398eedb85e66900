-- Rotating tensors, forward and backward.
local call = require "ropelab.rope.call"
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local memory = require "ropelab.memory"
local plan = require "ropelab.rope.plan"
local validate = require "ropelab.validate"

local C = require("ropelab.native").C

---@class ropelab.Rope
local Rope = plan.methods

---@param where string
---@param x ropelab.Tensor
---@return ropelab.Tensor
local function allocate_like(where, x)
  local view = handle.of(where, "x", x)
  return handle.allocate(where, view.ndim, view.shape, view.dtype, view.device)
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
  local first, second = call.split(where, "x", x)
  local request = call.start(where, first, second, options)
  request.backward = backward
  call.set_outputs(where, options)
  if options.config ~= nil then
    call.set_config(where, options.config)
  end
  if options.out then
    first, second = call.split(where, "out", options.out)
  elseif not options.inplace then
    first, second = allocate_like(where, first), second and allocate_like(where, second)
    request.y[0] = handle.of(where, "out", first)
    request.y[1] = second and handle.of(where, "out", second)
  end
  memory.call(where, C.rl_rope_apply, state.native, request)
  call.finish(x, options)
  if second then
    return first, second
  end
  return first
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

---The launch parameters that `fused` would use for this call.
---@param x ropelab.Tensor|ropelab.Tensor[]
---@param options? ropelab.CallOptions
---@return ropelab.RopeConfig
function Rope:config(x, options)
  local where = "rope:config"
  local state = plan.state(where, self)
  options = validate.options(where, options, call.OPTIONS)
  local first, second = call.split(where, "x", x)
  local request = call.start(where, first, second, options)
  call.set_outputs(where, options)
  if options.config ~= nil then
    call.set_config(where, options.config)
  end
  ---@type any
  local chosen = ffi.new "rl_rope_config"
  memory.call(where, C.rl_rope_choose_config, state.native, request, chosen)
  call.finish(x, options)
  local config = {}
  for _, key in ipairs(call.CONFIG_SIZES) do
    config[key] = chosen[key] > 0 and chosen[key] or nil
  end
  config.overlap = chosen.overlap ~= 0 or nil
  return config
end
