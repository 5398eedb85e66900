-- The operations that only move elements: views, gathers, writes, and reading out to Lua.
local create = require "ropelab.tensor.create"
local errors = require "ropelab.base.errors"
local handle = require "ropelab.tensor.handle"
local plain = require "ropelab.check.bound.plain"
local scratch = require "ropelab.check.bound.scratch"
local standin = require "ropelab.check.bound.standin"
local steps = require "ropelab.check.bound.steps"
local storage = require "ropelab.tensor.storage"
local validate = require "ropelab.base.validate"

---@type table<string, function>
local moves = {}

---@param name string
---@param self any
---@param ... any
---@return ropelab.StandIn
local function rearrange(name, self, ...)
  self = standin.of(plain.title(name), self)
  local value, cell = plain[name](self._value, ...), self._cell
  if storage.identity(value) ~= storage.identity(self._value) then
    local arguments, count = { ... }, select("#", ...)
    cell = { fits = cell.fits, literal = cell.literal, quotient = cell.quotient }
    cell.error = self._cell.error
      and scratch.scope(function()
        return plain[name](standin.error(self), unpack(arguments, 1, count))
      end)
  end
  return standin.new(value, self._dtype, cell)
end

-- stylua: ignore
for _, name in ipairs {
  "view", "reshape", "transpose", "permute", "narrow", "select", "expand", "unsqueeze",
  "as_strided", "contiguous", "clone",
} do
  moves[name] = function(...)
    return rearrange(name, ...)
  end
end

---@param self any
---@param dim integer
---@param index any
---@return ropelab.StandIn
function moves.index_select(self, dim, index, ...)
  local where = "tensor:index_select"
  if standin.is(index) or handle.is_tensor(index) then
    index = standin.of(where, index)
    if not standin.is_exact(index) then
      errors.raise("%s: rounding could change an index, so the result has no bound", where)
    end
    index = index._value
  end
  return rearrange("index_select", self, dim, index, ...)
end

---@param tensors any[]
---@return ropelab.StandIn
function moves.cat(tensors, ...)
  local where, parts, values = "rl.cat", {}, {}
  local cell, inexact = { literal = true }, false
  for i, tensor in ipairs(validate.list(where, "tensors", tensors)) do
    if not standin.is(tensor) then
      handle.of(where, "tensors[" .. i .. "]", tensor)
    end
    parts[i] = standin.of(where, tensor)
    values[i] = parts[i]._value
    cell.literal, inexact = cell.literal and parts[i]._cell.literal, inexact or parts[i]._cell.error
  end
  local value, dim = plain.cat(values, ...), ...
  cell.error = inexact
      and scratch.scope(function()
        local options, lost = { dtype = "f64", device = value.device }, {}
        for i, part in ipairs(parts) do
          lost[i] = standin.error(part) or scratch.call(create.zeros, values[i].shape, options)
        end
        return plain.cat(lost, dim)
      end)
    or nil
  return standin.new(value, standin.nominal(value.dtype, tensors), cell)
end

---A float is stored as it is: the output's own rounding is allowed when it is judged.
---@param self any
---@param source any
---@return ropelab.StandIn
function moves.copy(self, source)
  local where = "tensor:copy"
  if not standin.is(self) then
    errors.raise("%s: a reference cannot write to a tensor that was made outside it", where)
  elseif not standin.is(source) then
    handle.of(where, "source", source)
  end
  self, source = standin.of(where, self), standin.of(where, source)
  if standin.is_integer(self._dtype) then
    source = steps.to(source, { dtype = self._dtype })
  end
  self._value:copy(source._value)
  standin.copy_error(self, source)
  return self
end

---@param self ropelab.StandIn
---@param value any
---@return ropelab.StandIn
function moves.fill(self, value)
  if standin.is(value) and #value.shape == 0 then -- as a reduction gives, in place of a number
    return moves.copy(self, value)
  end
  standin.of("tensor:fill", self)._value:fill(value)
  local constant = standin.is_integer(self._dtype) and 0 or value
  standin.copy_error(self, standin.of_number(constant, true))
  return self
end

---@param where string
---@param self ropelab.StandIn
---@param indices any[]
---@return ropelab.StandIn
local function element(where, self, indices)
  local shape = standin.of(where, self)._value.shape
  if #indices ~= #shape then
    local text = "%s: shape %s takes %d indices, got %d"
    errors.raise(text, where, handle.show_list(shape), #shape, #indices)
  end
  for dim, index in ipairs(indices) do
    self = moves.select(self, 1, validate.integer(where, "index " .. dim, index, 1, shape[dim]))
  end
  return self
end

---@param self ropelab.StandIn
---@return ropelab.StandIn
function moves.set(self, ...)
  local indices = { ... }
  local value = table.remove(indices)
  moves.fill(element("tensor:set", self, indices), value)
  return self
end

---@param where string
---@param self ropelab.StandIn
---@return ropelab.Tensor
local function exact_value(where, self)
  if not standin.is_exact(standin.of(where, self)) then
    local text = "%s: a Lua number cannot carry the error of this value; keep it in a tensor"
    errors.raise(text, where)
  end
  return self._value
end

---@param self ropelab.StandIn
---@return number
function moves.get(self, ...)
  return exact_value("tensor:get", element("tensor:get", self, { ... })):get()
end

---@param self ropelab.StandIn
---@return any
function moves.totable(self)
  return exact_value("tensor:totable", self):totable()
end

for _, name in ipairs { "numel", "is_contiguous", "free" } do
  moves[name] = function(self)
    return plain[name](standin.is(self) and self._value or self)
  end
end

return moves
