-- Draws how tensors lie in memory.
local random = require "ropelab.operator.random"

local chance, integer, maybe = random.chance, random.integer, random.maybe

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

return { shuffled = shuffled, arrangement = draw_memory, tensor = draw_tensor }
