-- An operator's parameters: sizes, choices and constants.
local dtype = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local literal = require "ropelab.operator.literal"
local params = require "ropelab.base.params"
local validate = require "ropelab.base.validate"

---@class ropelab.Parameters
---@field defaults ropelab.Params
---@field sizes string[] sorted, as is the next
---@field choosable string[]
---@field choices table<string, any[]>

local parameters = {}

-- The harness adds these to every `p`.
local RESERVED = validate.set { "device", "config" }
local SCALARS = validate.set { "number", "string", "boolean" }

---@param where string
---@param name string
---@param value any
---@return any
local function read_value(where, name, value)
  if not SCALARS[type(value)] then
    validate.fail(where, name, "a number, a string or a boolean", value)
  end
  return name == "dtype" and dtype.name(dtype.id(value, where)) or value
end

---@param where string
---@param declared any
---@return ropelab.Parameters
function parameters.declare(where, declared)
  local self = { defaults = { dtype = "f32" }, sizes = {}, choosable = {}, choices = {} }
  for name in pairs(validate.type(where, "params", declared, "table")) do
    if type(name) ~= "string" or RESERVED[name] then
      validate.fail(where, "each key of params", "a name other than device and config", name)
    end
  end
  for _, name in ipairs(validate.sorted_keys(declared)) do
    local value = declared[name]
    if type(value) == "table" then
      if not validate.is_list(value) or #value == 0 then
        validate.fail(where, "params." .. name, "a value, or a list of at least one", value)
      end
      self.choices[name], self.choosable[#self.choosable + 1] = {}, name
      for i, choice in ipairs(value) do
        self.choices[name][i] = read_value(where, name, choice)
      end
      value = value[1]
    elseif type(value) == "number" and value >= 1 and value % 1 == 0 then
      self.sizes[#self.sizes + 1] = name
    end
    self.defaults[name] = read_value(where, name, value)
  end
  return self
end

---@param value any
---@param choices any[]
---@return boolean
local function is_among(value, choices)
  for _, choice in ipairs(choices) do
    if choice == value then
      return true
    end
  end
  return false
end

---Checks a user's values, and fills the rest in.
---@param self ropelab.Parameters
---@param where string
---@param given any
---@return ropelab.Params
function parameters.read(self, where, given)
  local p, is_size = literal.copy(self.defaults), validate.set(self.sizes)
  for name, value in pairs(given == nil and {} or validate.type(where, "p", given, "table")) do
    if p[name] == nil and not RESERVED[name] then
      local advice = validate.suggest(name, p)
      errors.raise("%s: there is no parameter %s; %s", where, validate.show(name), advice)
    elseif is_size[name] then
      p[name] = validate.integer(where, name, value, 1)
    elseif self.choices[name] then
      p[name] = read_value(where, name, value)
      if not is_among(p[name], self.choices[name]) then
        validate.fail(where, name, "one of " .. params.show(self.choices[name]):sub(2, -2), value)
      end
    elseif not RESERVED[name] then
      p[name] = read_value(where, name, validate.type(where, name, value, type(p[name])))
    end
  end
  return p
end

return parameters
