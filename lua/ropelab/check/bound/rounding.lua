-- What one rounding can lose.
local dtype = require "ropelab.base.dtype"
local scratch = require "ropelab.check.bound.scratch"

local add, op, size = scratch.add, scratch.op, scratch.size

---The f64 value of a step of a reference, and how far from it a right kernel may be.
---@class ropelab.Bounded
---@field value ropelab.Tensor f64, or of an integer dtype
---@field error? ropelab.Tensor f64, of the same shape; nil if there is none
---@field terms? integer how many, if it is the result of a sum or a matrix product
---@field number? number what the reference wrote, if this is a Lua number

---@class ropelab.Format
---@field roundoff number
---@field least_normal number
---@field most number

local rounding = {}

rounding.U = dtype.TRAITS.f32.roundoff --[[@as number]]
-- A kernel may flush any result below this to zero.
rounding.FLUSHED = dtype.TRAITS.f32.least_normal

-- Tensor cores truncate f32 to tf32, which loses a whole last place.
---@type ropelab.Format
rounding.TF32 = { roundoff = 2 ^ -10, least_normal = 2 ^ -126, most = dtype.TRAITS.f32.most }

---Whether conversion to a dtype stops at its largest value, where others give infinity.
---@param format table
---@return boolean
function rounding.saturates(format)
  return format.is_integer or format.size == 1
end

---The error after a step that loses a share of its result's size, and an amount besides.
---@param value ropelab.Tensor
---@param carried? ropelab.Tensor the error that the operands' errors cause
---@param share number|ropelab.Tensor
---@param amount? number|ropelab.Tensor
---@return ropelab.Tensor
function rounding.lose(value, carried, share, amount)
  local lost = scratch.times(add(size(value), scratch.hold(carried)), share)
  return add(add(lost, scratch.last(carried)), amount or rounding.FLUSHED)
end

---The error after a rounding that a kernel may make, or not.
---@param value ropelab.Tensor
---@param carried? ropelab.Tensor
---@param format ropelab.Format|ropelab.DtypeTraits
---@return ropelab.Tensor
function rounding.allow(value, carried, format)
  local amount = math.max(format.least_normal * format.roundoff, rounding.FLUSHED)
  if rounding.saturates(format) then
    amount = op("maximum", op("__sub", size(value), format.most), amount)
  end
  return rounding.lose(value, carried, format.roundoff, amount)
end

---Half the spacing of a dtype's values, for results of at most these sizes.
---@param sizes ropelab.Tensor
---@param format ropelab.DtypeTraits
---@return ropelab.Tensor
function rounding.half_ulp(sizes, format)
  local log = op("log", op("minimum", op("maximum", sizes, format.least_normal * 1.5), format.most))
  -- The nudge counts a power of two with the values below it, whose spacing is finer.
  local exponent = op("floor", op("__mul", op("__sub", log, 1e-12), 1 / math.log(2)))
  local power = op("exp", op("__mul", exponent, math.log(2)))
  return op("__mul", power, format.roundoff * (1 + 1e-12)) -- so that a tie may go either way
end

return rounding
