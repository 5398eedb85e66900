-- Lays a tensor out in memory.
local create = require "ropelab.tensor.create"

---@class ropelab.Arrangement
---@field order? string the axes, outermost first
---@field pad? integer lengthens each innermost run
---@field step? integer spaces the elements of a run
---@field start? integer shifts the first element off its alignment
---@field broadcast? string the axes whose stride is 0

local arrange = {}

-- What lies between the elements. No input or right output comes near it, and every dtype holds it.
arrange.FILLER = 512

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
---@param margin? integer elements of filler at each end
---@return ropelab.Tensor # all of whose storage holds the filler
function arrange.place(axes, sizes, memory, options, margin)
  local order, strides, reach = memory.order or axes, {}, memory.step or 1
  for i = #order, 1, -1 do
    local axis = order:sub(i, i)
    local repeats = (memory.broadcast or ""):find(axis, 1, true)
    strides[axis] = repeats and 0 or reach
    reach = reach * (repeats and 1 or sizes[axis]) + (i == #order and memory.pad or 0)
  end
  local start = (margin or 0) + (memory.start or 0)
  local buffer = create.full({ start + reach + (margin or 0) }, arrange.FILLER, options)
  local view = buffer:as_strided(arrange.shape(axes, sizes), arrange.shape(axes, strides), start)
  buffer:free()
  return view
end

---@param tensor ropelab.Tensor
---@return ropelab.Tensor # the part of it that broadcasting repeats, which can be written
function arrange.distinct(tensor)
  local shape, strides = tensor.shape, tensor.strides
  for dim, size in ipairs(shape) do
    shape[dim] = strides[dim] == 0 and math.min(size, 1) or size
  end
  return tensor:as_strided(shape, strides)
end

return arrange
