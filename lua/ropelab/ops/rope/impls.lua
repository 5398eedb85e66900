-- The implementations of RoPE, by name.
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local validate = require "ropelab.base.validate"

local C = require("ropelab.base.native").C

---@alias ropelab.Arithmetic "exact"|"f32_angles"|"dtype"

---@alias ropelab.Rotation
---| fun(x: ropelab.Tensor, y: ropelab.Tensor, problem: ropelab.Problem, state: any)

---@class ropelab.RopeDefinition
---@field forward ropelab.Rotation writes all of `y`, which is `x` in a call in place
---@field backward? ropelab.Rotation
---@field supports? fun(problem: ropelab.Problem): any, string? by default, plain problems only
---@field prepare? fun(problem: ropelab.Problem): any makes `state`, once for each kind of problem
---@field arithmetic? ropelab.Arithmetic the error bound that it is held to; "f32_angles" by default

---@class ropelab.Impl
---@field arithmetic ropelab.Arithmetic selects the error bound that it is held to
---@field id? integer a built-in one's number in C
---@field definition? ropelab.RopeDefinition a registered one's functions

local impls = {}

---@type table<ropelab.Arithmetic, integer>
impls.ARITHMETICS = {
  exact = C.RL_ARITHMETIC_EXACT,
  f32_angles = C.RL_ARITHMETIC_F32_ANGLES,
  dtype = C.RL_ARITHMETIC_DTYPE,
}

---@type table<string, ropelab.Impl>, string[]
local by_name, names = {}, {}

for id = 0, C.RL_IMPL_COUNT - 1 do
  local name = ffi.string(C.rl_rope_impl_name(id))
  names[#names + 1] = name
  for arithmetic, number in pairs(impls.ARITHMETICS) do
    if number == C.rl_rope_impl_arithmetic(id) then
      by_name[name] = { id = id, arithmetic = arithmetic }
    end
  end
end

---@param where string
---@param name any
---@return ropelab.Impl
function impls.find(where, name)
  return validate.choice(where, "impl", name, by_name)
end

---@param name string
---@return ropelab.Arithmetic
function impls.arithmetic(name)
  return impls.find("rope", name).arithmetic
end

local HOOKS = { "backward", "supports", "prepare" }
local DEFINITION_KEYS = validate.set(HOOKS, { "forward", "arithmetic" })

---Adds an implementation, whose name then works wherever "fused" does. Registering a name again
---replaces it.
---@param name string
---@param definition ropelab.RopeDefinition
function impls.register(name, definition)
  local where = "rl.register_rope"
  if type(name) ~= "string" or not name:find "^[^%c]+$" then
    validate.fail(where, "name", "one line of text", name)
  elseif by_name[name] and by_name[name].id then
    errors.raise('%s: "%s" is built in, so it cannot be replaced; choose another name', where, name)
  end
  validate.options(where, validate.type(where, "definition", definition, "table"), DEFINITION_KEYS)
  local kept = { forward = validate.type(where, "forward", definition.forward, "function") }
  for _, key in ipairs(HOOKS) do
    if definition[key] ~= nil then
      kept[key] = validate.type(where, key, definition[key], "function")
    end
  end
  ---@type any
  local arithmetic = definition.arithmetic == nil and "f32_angles" or definition.arithmetic
  validate.choice(where, "arithmetic", arithmetic, impls.ARITHMETICS)
  if not by_name[name] then
    names[#names + 1] = name
  end
  by_name[name] = { definition = kept, arithmetic = arithmetic }
end

---The names that `impl` accepts.
---@return string[]
function impls.names()
  return { unpack(names) }
end

return impls
