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

---@param letters string
---@return string
local function shuffled(letters)
  local order = ""
  for letter in letters:gmatch "." do
    local place = integer(0, #order)
    order = order:sub(1, place) .. letter .. order:sub(place + 1)
  end
  return order
end

---Most arrangements keep wide accesses possible, since those have the most code.
---@param axes string
---@return ropelab.Arrangement
local function draw_memory(axes)
  if chance(0.5) then
    return {}
  elseif chance(0.5) then
    local order = shuffled(axes:sub(1, -2)) .. axes:sub(-1)
    return { order = order, pad = maybe(0.5, { 8, 16, 4 }), start = maybe(0.3, { 8, 4 }) }
  end
  return {
    order = chance(0.5) and shuffled(axes) or nil,
    pad = maybe(0.4, { 1, 2, 3, 4 }),
    start = maybe(0.4, { 1, 2, 3, 4 }),
    step = maybe(0.2, { 2, 3 }),
  }
end

---@param axes string
---@param sizes table<string, number>
---@param dtype string
---@param low number
---@param high number
---@return ropelab.TensorRecipe
local function draw_tensor(axes, sizes, dtype, low, high)
  local memory = draw_memory(axes)
  memory.broadcast = maybe(0.05, { axes:sub(1, 1), axes:sub(-1) })
  return { axes = axes, sizes = sizes, dtype = dtype, memory = memory, low = low, high = high }
end

return {
  start = start,
  integer = integer,
  chance = chance,
  pick = pick,
  maybe = maybe,
  list = list,
  shuffled = shuffled,
  memory = draw_memory,
  tensor = draw_tensor,
}
