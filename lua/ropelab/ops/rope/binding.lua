-- What the Python package needs of RoPE beyond the public API.
local call = require "ropelab.ops.rope.call"
local conform = require "ropelab.ops.rope.conform"
local conformance = require "ropelab.operator.conformance"
local ffi = require "ffi"
local impls = require "ropelab.ops.rope.impls"
local matches = require "ropelab.ops.rope.assertion"
local one_plan = require "ropelab.ops.rope.conform.one_plan"
local plan = require "ropelab.ops.rope.plan"
local validate = require "ropelab.base.validate"

require "ropelab.ops.rope" -- for the methods of a plan

local binding = {}

local WHERE = "Rope"

---@param options ropelab.RopeOptions
---@return ropelab.Rope
---@return ffi.cdata* # its rl_rope, which lasts as long as the plan
function binding.make(options)
  local rope = plan.make(WHERE, options)
  return rope, ffi.cast("void *", plan.state(WHERE, rope).native)
end

---Calls a method of a plan that lasts no longer than the call, so that its tables are let go.
---@param options ropelab.RopeOptions
---@param method string or "matches", for the assertion
---@param ... any
---@return any ...
function binding.ask(options, method, ...)
  local rope = plan.make(WHERE, options)
  return (method == "matches" and matches or rope[method])(rope, ...)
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

---@param name string
---@param definition ropelab.RopeDefinition
---@param options ropelab.ConformOptions
---@param only? ropelab.RopeOptions the one plan to test with
---@return ropelab.Conformance
function binding.conform(name, definition, options, only)
  impls.register(name, definition)
  if not only then
    return conform.run(name, options)
  end
  local result = conformance(one_plan(conform.suite, plan.make(WHERE, only)), name, options)
  result.backward = result.backward == true
  return result
end

return binding
