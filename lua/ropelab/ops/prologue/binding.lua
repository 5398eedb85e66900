-- What the Python package needs of the prologue beyond the public API.
local calls = require "ropelab.ops.prologue.call"
local ffi = require "ffi"
local native = require "ropelab.ops.prologue.native"
local plan = require "ropelab.ops.prologue.plan"
local ropes = require "ropelab.ops.rope.plan"
local validate = require "ropelab.base.validate"

require "ropelab.ops.prologue" -- for the methods of a prologue

local binding = {}

local WHERE = "Prologue"

---@param rope ropelab.Rope|ropelab.RopeOptions
---@param norm? ropelab.Norm
---@return ropelab.Prologue
function binding.make(rope, norm)
  rope = ropes.is_plan(rope) and rope or ropes.make(WHERE, rope)
  return plan.make(WHERE, { rope = rope, norm = norm })
end

---Calls a method of a prologue that lasts no longer than the call, so that its tables are let go.
---@param rope ropelab.RopeOptions
---@param norm? ropelab.Norm
---@param method string
---@param ... any
---@return any ...
function binding.ask(rope, norm, method, ...)
  local prologue = binding.make(rope, norm)
  return prologue[method](prologue, ...)
end

---Writes a call's structs into Python's memory. They point to the views of the tensors given.
---@param rope ropelab.Rope
---@param norm? ropelab.Norm
---@param given { inputs: table, gradients: table?, options: table } with every output in `out`
---@param addresses { call: integer, rotation: integer, grid: integer, norm: integer }
function binding.write_call(rope, norm, given, addresses)
  local prologue = binding.make(rope, norm)
  local call
  if given.gradients then
    local options = validate.options(WHERE, given.options, calls.BACKWARD_OPTIONS)
    call = calls.backward(WHERE, prologue, given.inputs, given.gradients, options)
  else
    local options = validate.options(WHERE, given.options, calls.FORWARD_OPTIONS)
    call = calls.forward(WHERE, prologue, given.inputs, options)
  end
  native.invoke(WHERE, call, call.config, function(_, native_norm, made)
    ---@type any
    local copy = ffi.cast("rl_prologue_call *", addresses.call)
    ---@type any
    local rotation = ffi.cast("rl_rope_call *", addresses.rotation)
    copy[0], rotation[0] = made, made.rotation[0]
    copy.rotation = rotation
    if rotation.grid ~= nil then
      local grid = ffi.cast("rl_rope_grid *", addresses.grid)
      grid[0] = rotation.grid[0]
      rotation.grid = grid
    end
    if native_norm then
      ffi.cast("rl_norm *", addresses.norm)[0] = native_norm
    end
    return 0
  end)
end

return binding
