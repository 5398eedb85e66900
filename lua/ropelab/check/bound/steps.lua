-- The operations that compute: each runs on the values, and its rule gives the error.
local dtype = require "ropelab.base.dtype"
local edges = require "ropelab.check.bound.edges"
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
---@return boolean
local function fits_f32(value)
  return scratch.scope(function()
    return scratch.count(
      op("ne", op("to", op("to", value, { dtype = "f32" }), { dtype = "f64" }), value)
    ) == 0
  end)
end

---An operand of floating arithmetic, which rounds an integer past 2^24 as it reads it.
---@param x ropelab.Bounded
---@return ropelab.Bounded
local function as_float(x)
  local traits = dtype.TRAITS[x.value.dtype]
  if traits.is_integer and traits.most > 2 ^ 24 and not fits_f32(x.value) then
    x.error = scratch.hold(rounding.lose(x.value, x.error and op("clone", x.error), rounding.U))
  end
  return x
end

---@param value ropelab.Tensor
---@param rounds boolean
---@param exact boolean
---@param rule fun(step: ropelab.Step): ropelab.Tensor?
---@return ropelab.Tensor?
local function error_of(value, rounds, exact, rule)
  local format = rounds and not exact and standin.run.format or nil
  local most = math.min(format and format.most or math.huge, 1 / rounding.FLUSHED)
  return value:numel() > 0
      and scratch.error(value.shape, function()
        local lost = rule { value = value, exact = exact, most = most }
        return format and rounding.allow(value, lost, format) or lost
      end)
    or nil
end

---@param name string
---@param rule ropelab.Rule
---@param rounds boolean whether it is arithmetic, and not a choice among its operands
---@return function
local function elementwise(name, rule, rounds)
  local where = plain.title(name)
  return function(...)
    local given, count = { ... }, name == "__unm" and 1 or select("#", ...)
    local operands, values, literal, exact = {}, {}, true, true
    for i = 1, count do
      local operand = given[i] ~= nil and standin.of(where, given[i]) or nil
      operands[i], values[i] =
        operand, type(given[i]) == "number" and given[i] or operand and operand._value
      literal = literal and (not operand or operand._cell.literal == true)
      exact = exact and not (operand and operand._cell.error)
    end
    local value = plain[name](unpack(values, 1, count))
    local nominal = standin.nominal(value.dtype, given)
    local is_integer = standin.is_integer(value.dtype)
      or name == "matmul"
        and standin.is_integer(given[1].dtype)
        and standin.is_integer(given[2].dtype)
    -- Index arithmetic in floats loses nothing, and must not blur the masks that are made from it.
    local lossless = is_integer or literal and exact and IEEE[name] and fits_f32(value) or false
    local cell = { literal = literal, quotient = literal and exact and name == "__div" }
    if not (name == "floor" and operands[1]._cell.quotient) then
      cell.error = error_of(value, rounds, lossless, function(step)
        local bounded = {}
        for i, operand in pairs(operands) do
          bounded[i] = standin.bounded(operand)
          bounded[i].number = type(given[i]) == "number" and given[i] or nil
          bounded[i] = is_integer and bounded[i] or as_float(bounded[i])
        end
        return rule(step, unpack(bounded, 1, count))
      end)
    end
    for i, operand in pairs(operands) do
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
    return standin.new(value, "f64", { error = lost, literal = self._cell.literal })
  end
end

for _, name in ipairs { "sum", "mean", "max", "min" } do
  steps[name] = reduction(name)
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
    and error_of(value, false, true, function()
      local x = standin.bounded(self)
      if holds or not x.error then
        return x.error
      elseif name == "bool" then
        return edges.ne({}, x, { value = 0 })
      end
      return scratch.between(value, function(side)
        return op("to", side(x), conversion)
      end)
    end)
  return standin.new(value, name, { error = lost or nil, fits = not holds, literal = cell.literal })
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
