-- The implementations of RoPE, by name.
local ffi = require "ffi"
local validate = require "ropelab.validate"

local C = require("ropelab.native").C

---@alias ropelab.Arithmetic "exact"|"f32_angles"|"dtype"

---@class ropelab.Impl
---@field id integer its number in C
---@field arithmetic ropelab.Arithmetic selects the error bound that it is held to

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

---The names that `impl` accepts.
---@return string[]
function impls.names()
  return { unpack(names) }
end

return impls
