-- Seeded choices, which leave the user's math.random alone.
local bit = require "bit"

local MODULUS, MULTIPLIER = 2 ^ 31 - 1, 48271

local state = 1

---@return number
local function uniform()
  state = state * MULTIPLIER % MODULUS
  return state / MODULUS
end

---The generator is linear, so neighbouring seeds need mixing.
---@param seed integer
local function start(seed)
  state = seed % (MODULUS - 1) + 1
  for _ = 1, 4 do
    uniform()
    state = bit.bxor(state, bit.rshift(state, 13)) % (MODULUS - 1) + 1
  end
end

---@param low integer
---@param high integer
---@return integer
local function integer(low, high)
  return low + math.floor(uniform() * (high - low + 1))
end

---@param probability number
---@return boolean
local function chance(probability)
  return uniform() < probability
end

---@param values any[]
---@return any
local function pick(values)
  return values[integer(1, #values)]
end

---@param probability number
---@param values any[]
---@return any # one of them, or nil
local function maybe(probability, values)
  return chance(probability) and pick(values) or nil
end

---@param count number
---@param low integer
---@param high integer
---@param scale? number
---@return number[]
local function list(count, low, high, scale)
  local values = {}
  for i = 1, count do
    values[i] = integer(low, high) * (scale or 1)
  end
  return values
end

return {
  start = start,
  integer = integer,
  chance = chance,
  pick = pick,
  maybe = maybe,
  list = list,
}
