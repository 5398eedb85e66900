-- The operations that compute: each runs on the values, and its rule gives the error.
local device = require "ropelab.base.device"
local dtype = require "ropelab.base.dtype"
local edges = require "ropelab.check.bound.edges"
local nonfinite = require "ropelab.check.bound.nonfinite"
local plain = require "ropelab.check.bound.plain"
local rounding = require "ropelab.check.bound.rounding"
local scratch = require "ropelab.check.bound.scratch"
local smooth = require "ropelab.check.bound.smooth"
local standin = require "ropelab.check.bound.standin"
local sums = require "ropelab.check.bound.sums"
local validate = require "ropelab.base.validate"

local op = scratch.op

---@type table<string, function>
local steps = {}

local IEEE = validate.set { "__add", "__sub", "__mul" }
local TO_OPTIONS = validate.set { "dtype", "device" }

---@param value ropelab.Tensor
---@param format ropelab.DtypeTraits
---@return boolean # whether the format holds every element as it is
local function fits(value, format)
  return scratch.scope(function()
    return scratch.count(op("ne", op("to", value, { dtype = format.name }), value)) == 0
  end)
end

---An operand of floating arithmetic, which rounds a large integer as it reads it.
---@param x ropelab.Bounded
---@param format ropelab.DtypeTraits
---@return ropelab.Bounded
local function as_float(x, format)
  local traits = dtype.TRAITS[x.value.dtype]
  if traits.is_integer and traits.most * format.roundoff > 1 and not fits(x.value, format) then
    local carried = x.error and op("clone", x.error)
    x.error = scratch.hold(rounding.lose(x.value, carried, format.roundoff))
  end
  return x
end

---@param value ropelab.Tensor
---@param rounds boolean whether the step is arithmetic, and not a choice among its operands
---@param exact boolean
---@param rule fun(step: ropelab.Step): ropelab.Tensor?
---@return ropelab.Tensor?
local function error_of(value, rounds, exact, rule)
  if value:numel() == 0 then
    return nil
  end
  local format = rounds and not exact and standin.run.format or nil
  local most = math.min(format and format.most or math.huge, 1 / rounding.FLUSHED)
  return scratch.error(value.shape, function()
    local lost = rule { value = value, exact = exact, most = most }
    return format and rounding.allow(value, lost, format) or lost
  end)
end

---@class ropelab.Operands
---@field each table<integer, ropelab.StandIn>
---@field values any[] as the plain operation takes them
---@field literal boolean all are
---@field exact boolean none has an error
---@field integers boolean all are of integer dtypes

---@param where string
---@param given table<integer, any>
---@param rounds boolean
---@return ropelab.Operands
local function read_operands(where, given, rounds)
  local all = { each = {}, values = {}, literal = true, exact = true, integers = true }
  for i, one in pairs(given) do
    local is_number = type(one) == "number"
    local operand = is_number and standin.of_number(one, not rounds) or standin.of(where, one)
    all.each[i], all.values[i] = operand, is_number and one or operand._value
    all.literal = all.literal and operand._cell.literal == true
    all.exact = all.exact and not operand._cell.error
    all.integers = all.integers and standin.is_integer(operand._dtype)
  end
  return all
end

---How many terms have gone into each element's accumulator, if the step leaves it open for more.
---@param name string
---@param value ropelab.Tensor
---@param operands ropelab.StandIn[]
---@return integer?
local function terms_of(name, value, operands)
  if name == "matmul" then
    return table.remove(operands[1]._value.shape)
  end
  local terms
  for _, operand in ipairs((name == "__add" or name == "__sub") and operands or {}) do
    if operand._cell.terms and operand._value:numel() == value:numel() then
      terms = (terms or 0) + operand._cell.terms
    end
  end
  return terms
end

---@param name string
---@param rule ropelab.Rule
---@param rounds boolean
---@return function
local function elementwise(name, rule, rounds)
  local where = plain.title(name)
  return function(a, b, c)
    local given = name == "__unm" and { a } or { a, b, c }
    local operands = read_operands(where, given, rounds)
    local value = plain[name](unpack(operands.values, 1, 3))
    local nominal, narrow = standin.nominal(value.dtype, given), standin.run.format
    local format = narrow and narrow.name == nominal and narrow or dtype.TRAITS.f32
    local integers = standin.is_integer(value.dtype) or name == "matmul" and operands.integers
    -- Index arithmetic in floats loses nothing, and must not blur the masks that are made from it.
    local indices = operands.literal and operands.exact
    local exact = integers or indices and IEEE[name] and fits(value, format) or false
    local cell = { literal = operands.literal or integers, quotient = indices and name == "__div" }
    cell.terms = terms_of(name, value, operands.each)
    if not (name == "floor" and operands.each[1]._cell.quotient) then
      cell.error = error_of(value, rounds, exact, function(step)
        local bounded = {}
        for i, operand in pairs(operands.each) do
          local x = standin.bounded(operand)
          x.number = type(given[i]) == "number" and given[i] or nil
          bounded[i] = integers and x or as_float(x, format)
        end
        if nonfinite.overflows(name, value, bounded) then
          standin.run.overflow = standin.run.overflow or where
        end
        return rule(step, unpack(bounded, 1, 3))
      end)
    end
    for i, operand in pairs(operands.each) do
      if not standin.is(given[i]) then
        standin.free(operand)
      end
    end
    return standin.new(value, nominal, cell)
  end
end

for name, rule in pairs(smooth) do
  steps[name] = elementwise(name, rule, true)
end
for name, rule in pairs(edges) do
  steps[name] = elementwise(name, rule, false)
end
steps.matmul = elementwise("matmul", sums.matmul, true)

-- The extreme element's own error is among those on the far side, so that side bounds both.
local EXTREMES = { max = scratch.upper, min = scratch.lower }

---@param name string
---@return function
local function reduction(name)
  local where = plain.title(name)
  return function(self, dims, options, ...)
    self = standin.of(where, self)
    local is_integer, folded = standin.is_integer(self._dtype), dims
    if dims == nil then
      -- A count is wanted as a Lua number, for a loop or a length.
      if is_integer and name ~= "mean" and options == nil and standin.is_exact(self) then
        return plain[name](self._value)
      end
      folded = {}
      for dim = 1, #self._value.shape do
        folded[dim] = dim
      end
    end
    local value = plain[name](self._value, folded, options, ...)
    local side = EXTREMES[name]
    local lost = error_of(value, not side, is_integer and name == "sum", function(step)
      local x = standin.bounded(self)
      if side then
        return x.error and scratch.gap(op(name, side(x), folded, options), value)
      end
      return sums[name](step, x, type(folded) == "table" and folded or { folded })
    end)
    local terms = name == "sum" and lost and self._value:numel() / value:numel() or nil
    return standin.new(value, "f64", { error = lost, literal = self._cell.literal, terms = terms })
  end
end

for _, name in ipairs { "sum", "mean", "max", "min" } do
  steps[name] = reduction(name)
end

---@param self ropelab.StandIn
---@param dim integer
---@return ropelab.StandIn
function steps.cumsum(self, dim, ...)
  self = standin.of("tensor:cumsum", self)
  local value = plain.cumsum(self._value, dim, ...)
  local lost = error_of(value, true, standin.is_integer(self._dtype), function(step)
    return sums.cumsum(step, standin.bounded(self), dim)
  end)
  local terms = lost and value.shape[dim < 0 and dim + #value.shape + 1 or dim]
  return standin.new(value, "f64", { error = lost, literal = self._cell.literal, terms = terms })
end

---A conversion that the kernel really makes, so the value is rounded too.
---@param self ropelab.StandIn
---@param options { dtype: string?, device: string? } all values stay on one device
---@return ropelab.StandIn
function steps.to(self, options)
  local where = "tensor:to"
  self = standin.of(where, self)
  options = validate.options(where, validate.type(where, "options", options, "table"), TO_OPTIONS)
  local name = options.dtype == nil and self._dtype or dtype.name(dtype.id(options.dtype, where))
  if options.device ~= nil then
    device.id(options.device, where)
  end
  local target, cell = dtype.TRAITS[name], self._cell
  -- An inexact value is in f32 already.
  local holds = name == "f64" or name == "f32" and cell.error
  if name == self._dtype and (cell.fits or holds or target.is_integer or not options.dtype) then
    return standin.new(self._value:to {}, name, cell)
  end
  local conversion = { dtype = holds and "f64" or name }
  local value = scratch.scope(function()
    local converted = op("to", op("clone", self._value), conversion)
    return scratch.keep(
      target.is_integer and converted or scratch.wide(converted),
      self._value.shape
    )
  end)
  local lost = not (target.is_integer and cell.quotient)
    and error_of(value, false, true, function(step)
      local x = standin.bounded(self)
      if holds then
        return x.error
      elseif name == "bool" then
        return x.error and edges.ne(step, x, { value = 0 })
      end
      local moved = x.error
        and scratch.between(value, function(side)
          return op("to", side(x), conversion)
        end)
      if target.is_integer and not cell.fits then
        -- The integer would hide a computed NaN, which a kernel may turn into any value.
        return op("where", nonfinite.is_nan(x.value), math.huge, moved or 0)
      end
      return moved
    end)
  local literal = cell.literal or target.is_integer
  return standin.new(value, name, { error = lost or nil, fits = not holds, literal = literal })
end

---A rounding that a kernel may make, or not.
---@param self ropelab.StandIn
---@param format ropelab.Format|ropelab.DtypeTraits
---@return ropelab.StandIn
function steps.may_round(self, format)
  local own = dtype.TRAITS[self._dtype]
  local value = scratch.scope(function()
    return scratch.keep(scratch.wide(self._value), self._value.shape)
  end)
  local lost = error_of(value, false, true, function()
    local x = standin.bounded(self)
    if format.name and not x.error then
      return scratch.gap(op("to", value, { dtype = format.name }), value)
    elseif format == rounding.TF32 and self._cell.fits and own.size <= 2 then
      return x.error
    end
    return rounding.allow(value, x.error, format)
  end)
  return standin.new(value, own.is_integer and "f64" or self._dtype, { error = lost })
end

return steps
