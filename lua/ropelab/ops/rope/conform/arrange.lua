-- Lays a tensor out in the middle of a guarded buffer.
local create = require "ropelab.tensor.create"

---@class ropelab.Arrangement
---@field order? string the axes, outermost first
---@field pad? integer lengthens each innermost run
---@field step? integer spaces the elements of a run
---@field start? integer shifts the first element off its alignment
---@field broadcast? string an axis whose stride is 0

local arrange = {}

-- No input or right output comes near it, and every dtype holds it.
arrange.GUARD = 512

local GUARD_ELEMENTS = 256

---@param axes string a letter for each dimension, such as "bshd"
---@param sizes table<string, integer> by letter
---@return integer[]
function arrange.shape(axes, sizes)
  local shape = {}
  for axis in axes:gmatch "." do
    shape[#shape + 1] = sizes[axis]
  end
  return shape
end

---@param axes string
---@param sizes table<string, integer>
---@param memory ropelab.Arrangement
---@param options table the dtype and the device
---@param guard? number what the whole buffer holds at first
---@return ropelab.Tensor view
---@return ropelab.Tensor buffer
function arrange.place(axes, sizes, memory, options, guard)
  local order, strides, reach = memory.order or axes, {}, memory.step or 1
  for i = #order, 1, -1 do
    local axis = order:sub(i, i)
    strides[axis] = reach
    reach = reach * sizes[axis] + (i == #order and memory.pad or 0)
  end
  local start = GUARD_ELEMENTS + (memory.start or 0)
  local buffer = create.full({ start + reach + GUARD_ELEMENTS }, guard or arrange.GUARD, options)
  return buffer:as_strided(arrange.shape(axes, sizes), arrange.shape(axes, strides), start), buffer
end

return arrange
