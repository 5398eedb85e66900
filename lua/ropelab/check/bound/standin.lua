-- What a reference gets in place of a tensor: a value in f64, and the error of each element.
local create = require "ropelab.tensor.create"
local dtype = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local handle = require "ropelab.tensor.handle"
local rounding = require "ropelab.check.bound.rounding"
local scratch = require "ropelab.check.bound.scratch"
local storage = require "ropelab.tensor.storage"
local validate = require "ropelab.base.validate"

---What the views of one storage share, so that a write through one shows in all.
---@class ropelab.Cell
---@field error? ropelab.Tensor laid out as the values are
---@field fits? boolean the stand-in's dtype holds the values as they are
---@field literal? boolean made from integers and constants alone, as index arithmetic is
---@field quotient? boolean of two exact literals
---@field terms? integer how many, if the values are sums or matrix products

---@class ropelab.StandIn
---@field _value ropelab.Tensor
---@field _dtype ropelab.Dtype what the plain tensor's would be
---@field _cell ropelab.Cell
---@field _run ropelab.Run

---One call of a reference.
---@class ropelab.Run
---@field device string where all of its values are
---@field format? ropelab.DtypeTraits what each step may be rounded to
---@field overflow? string the first step that passed the range of f64
---@field made table<ropelab.StandIn, true> weak, so that the collector can take those dropped

---@class ropelab.StandIns
---@field run? ropelab.Run the one in progress
local standin = { metatable = { __name = "stand-in for a tensor" } }

---@param value any
---@return boolean
function standin.is(value)
  return getmetatable(value) == standin.metatable
end

---@param name string a dtype
---@return boolean
function standin.is_integer(name)
  return dtype.TRAITS[name].is_integer == true
end

---The dtype that plain tensors would give, for a result that is held in `held`.
---@param held ropelab.Dtype
---@param operands any[] as the reference gave them
---@return ropelab.Dtype
function standin.nominal(held, operands)
  local found
  for _, operand in pairs(held == "f64" and operands or {}) do
    local name = type(operand) == "table" and operand.dtype
    if name and not standin.is_integer(name) then
      local mixed = (found == "f64" or name == "f64") and "f64" or "f32"
      found = (not found or found == name) and name or mixed
    end
  end
  return found or held
end

---@param value ropelab.Tensor taken over; dense, unless the cell is another stand-in's
---@param nominal ropelab.Dtype
---@param cell ropelab.Cell
---@return ropelab.StandIn
function standin.new(value, nominal, cell)
  local fields = { _value = value, _dtype = nominal, _cell = cell, _run = standin.run }
  local self = setmetatable(fields, standin.metatable)
  standin.run.made[self] = true
  return self
end

---An exact copy of a tensor.
---@param tensor ropelab.Tensor
---@param literal boolean
---@return ropelab.StandIn
function standin.of_tensor(tensor, literal)
  local is_integer = standin.is_integer(tensor.dtype)
  local options = { dtype = is_integer and tensor.dtype or "f64", device = standin.run.device }
  local value = create.empty(tensor.shape, options):copy(tensor)
  return standin.new(value, tensor.dtype, { fits = true, literal = literal or is_integer })
end

---@param number number
---@param name string a dtype
---@return number
local function rounded(number, name)
  local held = create.full({}, number, { dtype = name, device = "cpu" })
  number = held:get()
  held:free()
  return number
end

---A constant that f32 does not hold is rounded, or computed as 1 / sqrt(d) is.
---@param number number
---@param stored? boolean whether it becomes an element, and so is rounded as a step's result is
---@return ropelab.StandIn
function standin.of_number(number, stored)
  local size, lost, format = math.abs(number), 0, standin.run.format
  if size < math.huge and rounded(number, "f32") ~= number then
    lost = 4 * rounding.U * size + math.min(size, rounding.FLUSHED)
  end
  if stored and format and size <= format.most then
    lost = lost + math.abs(rounded(number, format.name) - number)
  end
  local options = { dtype = "f64", device = standin.run.device }
  local cell = { error = lost > 0 and create.full({}, lost, options) or nil, literal = true }
  return standin.new(create.full({}, number, options), "f64", cell)
end

---Any operand as a stand-in.
---@param where string
---@param operand any
---@return ropelab.StandIn
function standin.of(where, operand)
  if standin.is(operand) then
    if operand._run ~= standin.run then
      errors.raise("%s: a reference's tensor is used after that call of it has returned", where)
    end
    handle.of(where, "self", operand._value)
    return operand
  elseif type(operand) == "number" then
    return standin.of_number(operand)
  elseif not handle.is_tensor(operand) then
    validate.fail(where, "an operand", "a tensor or a number", operand)
  end
  return standin.of_tensor(operand, false)
end

---The errors of a stand-in's elements, as a view that the scratch scope frees.
---@param self ropelab.StandIn
---@return ropelab.Tensor?
function standin.error(self)
  local all, value = self._cell.error, self._value
  return all
    and scratch.hold(
      scratch.op("as_strided", all, value.shape, value.strides, storage.offset(value))
    )
end

---@param self ropelab.StandIn
---@return ropelab.Bounded # valid to the end of the scratch scope
function standin.bounded(self)
  return { value = self._value, error = standin.error(self), terms = self._cell.terms }
end

---@param self ropelab.StandIn
---@return boolean
function standin.is_exact(self)
  return not self._cell.error
    or scratch.scope(function()
      return standin.error(self):sum() == 0
    end)
end

---Overwrites a stand-in's errors with those of another.
---@param self ropelab.StandIn
---@param source ropelab.StandIn
function standin.copy_error(self, source)
  local cell = self._cell
  scratch.scope(function()
    local lost = standin.error(source)
    if lost and not cell.error then
      local shape = scratch.call(storage.span, self._value).shape
      cell.error = create.zeros(shape, { dtype = "f64", device = self._value.device })
    end
    if lost then
      standin.error(self):copy(lost)
    elseif cell.error then
      standin.error(self):fill(0)
    end
  end)
  cell.literal, cell.quotient = cell.literal and source._cell.literal, nil
  cell.fits = cell.fits and source._cell.fits and source._dtype == self._dtype
end

---Frees a stand-in and the errors of all its views.
---@param self ropelab.StandIn
function standin.free(self)
  self._value:free()
  if self._cell.error then
    self._cell.error:free()
  end
end

return standin
