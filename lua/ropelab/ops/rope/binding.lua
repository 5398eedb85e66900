-- What the Python package needs in order to call C itself, with Lua's reading of the options.
local call = require "ropelab.ops.rope.call"
local ffi = require "ffi"
local plan = require "ropelab.ops.rope.plan"
local validate = require "ropelab.base.validate"

local binding = {}

local WHERE = "Rope"

---@param options ropelab.RopeOptions
---@return ropelab.Rope
---@return ffi.cdata* # its rl_rope, which lasts as long as the plan
function binding.make(options)
  local rope = plan.make(WHERE, options)
  return rope, ffi.cast("void *", plan.state(WHERE, rope).native)
end

---@param rope ropelab.Rope
---@return ropelab.RopeOptions # what makes the same plan
function binding.options(rope)
  return plan.state(WHERE, rope).options
end

---Writes a call's structs into Python's memory. They point to the views of the tensors given.
---@param rope ropelab.Rope
---@param x ropelab.Tensor[]
---@param options ropelab.CallOptions with no list in place of a tensor
---@param call_address integer of an rl_rope_call
---@param grid_address integer of an rl_rope_grid
function binding.write_call(rope, x, options, call_address, grid_address)
  options = validate.options(WHERE, options, call.OPTIONS)
  local request = call.start(WHERE, rope, x[1], x[2], options)
  if options.config ~= nil then
    call.set_config(WHERE, options.config)
  end
  call.set_outputs(WHERE, options)
  if request.grid ~= nil then
    local grid = ffi.cast("rl_rope_grid *", grid_address)
    grid[0], request.grid = request.grid[0], grid
  end
  ffi.cast("rl_rope_call *", call_address)[0] = request
  call.finish()
end

return binding
