-- Gives stand-ins the methods, operators and fields of tensors.
local dtype = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local handle = require "ropelab.tensor.handle"
local moves = require "ropelab.check.bound.moves"
local standin = require "ropelab.check.bound.standin"
local steps = require "ropelab.check.bound.steps"
local validate = require "ropelab.base.validate"

---@type table<string, any>
local metatable = standin.metatable

---@type table<string, function>
local operations = {}

for _, group in ipairs { steps, moves } do
  for name, operation in pairs(group) do
    operations[name] = operation
    if name:find "^__" then
      metatable[name] = operation
    end
  end
end

---@param self any
---@return integer
function operations.nbytes(self)
  return self:numel() * dtype.size(self.dtype)
end

for name, reason in pairs {
  bitcast = "the bits of a value say nothing of its error",
  address = "what other code does with the memory cannot be followed",
} do
  operations[name] = function()
    errors.raise("tensor:%s has no error bound, so a reference cannot use it: %s", name, reason)
  end
end

---Takes over an operation of plain tensors that has a stand-in among its operands.
---@param name string
---@param ... any
---@return any
function metatable.__apply(name, ...)
  local operation = operations[name]
    or errors.raise("tensor:%s has no error bound, so a reference cannot use it", name)
  return operation(...)
end

local FIELDS = validate.set { "shape", "strides", "device" }

---@param self ropelab.StandIn
---@param key any
---@return any
function metatable.__index(self, key)
  if key == "dtype" then
    return self._dtype
  elseif FIELDS[key] or type(key) == "number" then
    return self._value[key]
  elseif type(key) == "string" and not handle.methods[key] and not key:find "^_" then
    local advice = validate.suggest(key, validate.set(handle.methods, FIELDS, { "dtype" }))
    errors.raise("a tensor has no method or field %s; %s", validate.show(key), advice)
  end
  return handle.methods[key] and operations[key]
end

metatable.__newindex = handle.metatable.__newindex
metatable.__mod = handle.metatable.__mod

function metatable.__lt()
  errors.raise "a reference cannot branch on a tensor with < or >; use lt or gt, and rl.where"
end

metatable.__le = metatable.__lt

---@param self ropelab.StandIn
---@return string
function metatable.__tostring(self)
  return ("stand-in for %s: %s"):format(self._dtype, tostring(self._value))
end
