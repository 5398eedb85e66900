-- The implementations of RoPE, by name.
local Registry = require "ropelab.operator.registry"
local ffi = require "ffi"

local C = require("ropelab.base.native").C

---@alias ropelab.Arithmetic "exact"|"f32_angles"|"fast_math"|"dtype"

---@alias ropelab.Rotation
---| fun(x: ropelab.Tensor, y: ropelab.Tensor, problem: ropelab.Problem, state: any)

---@class ropelab.RopeDefinition
---@field forward ropelab.Rotation writes all of `y`, which is `x` in a call in place
---@field backward? ropelab.Rotation
---@field supports? fun(problem: ropelab.Problem): any, string? by default, plain problems only
---@field prepare? fun(problem: ropelab.Problem): any makes `state`, once for each kind of problem
---@field arithmetic? ropelab.Arithmetic the error bound that it is held to; "f32_angles" by default
---@field joint? boolean it takes Q and K in one call: `x` and `y` are then lists
---@field tables? boolean it reads the plan's own tables, from `problem.tables`
---@field axes? boolean it knows of grids, fractional positions, xPos and the other options of axes

local impls = {}

---@type table<ropelab.Arithmetic, integer>
impls.ARITHMETICS = {
  exact = C.RL_ARITHMETIC_EXACT,
  f32_angles = C.RL_ARITHMETIC_F32_ANGLES,
  fast_math = C.RL_ARITHMETIC_FAST_MATH,
  dtype = C.RL_ARITHMETIC_DTYPE,
}

local registry = Registry.new {
  required = "forward",
  optional = { backward = "function", joint = "boolean", tables = "boolean", axes = "boolean" },
  arithmetics = impls.ARITHMETICS,
  arithmetic = "f32_angles",
}
impls.registry = registry

for id = 0, C.RL_IMPL_COUNT - 1 do
  for arithmetic, number in pairs(impls.ARITHMETICS) do
    if number == C.rl_rope_impl_arithmetic(id) then
      registry:add { name = ffi.string(C.rl_rope_impl_name(id)), id = id, arithmetic = arithmetic }
    end
  end
end

---@param where string
---@param name any
---@return ropelab.Impl
function impls.find(where, name)
  return registry:find(where, name)
end

---@param name string
---@return string
function impls.arithmetic(name)
  return impls.find("rope", name).arithmetic
end

---Adds an implementation, whose name then works wherever "fused" does. Registering a name again
---replaces it.
---@param name string
---@param definition ropelab.RopeDefinition
function impls.register(name, definition)
  registry:register("rl.register_rope", name, definition)
end

---The names that `impl` accepts.
---@return string[]
function impls.names()
  return registry:names()
end

return impls
