-- The operations of plain tensors, by the names that `__apply` gives them.
local elementwise = require "ropelab.tensor.elementwise"
local handle = require "ropelab.tensor.handle"

require "ropelab.tensor"

local FUNCTIONS = {
  cat = require("ropelab.tensor.gather").cat,
  maximum = elementwise.maximum,
  minimum = elementwise.minimum,
  where = elementwise.where,
}

local SYMBOLS = { __add = "+", __sub = "-", __mul = "*", __div = "/", __pow = "^", __unm = "-" }

---@type table<string, function>
local plain = {}

for _, group in ipairs { handle.methods, FUNCTIONS } do
  for name, operation in pairs(group) do
    plain[name] = operation
  end
end
for name in pairs(SYMBOLS) do
  plain[name] = handle.metatable[name] --[[@as function]]
end

---An operation as messages name it.
---@param name string
---@return string
function plain.title(name)
  return SYMBOLS[name] and "tensor " .. SYMBOLS[name]
    or (FUNCTIONS[name] and "rl." or "tensor:") .. name
end

return plain
