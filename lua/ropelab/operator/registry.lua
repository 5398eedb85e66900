-- An operator's implementations, by name.
local errors = require "ropelab.base.errors"
local validate = require "ropelab.base.validate"

---@class ropelab.Impl
---@field name string
---@field arithmetic string selects the error bound that it is held to
---@field id? integer a built-in one's number in C
---@field definition? table a registered one's functions and flags

---What an operator asks of a definition. Any may have `supports`, `prepare` and `arithmetic`.
---@class ropelab.ImplRules
---@field required string the function that it must have
---@field optional? table<string, type> its other keys
---@field arithmetics table<string, any>
---@field arithmetic string the default

---@class ropelab.Registry
---@field private rules ropelab.ImplRules
---@field private by_name table<string, ropelab.Impl>
---@field private order string[]
local Registry = {}
Registry.__index = Registry

---@param rules ropelab.ImplRules
---@return ropelab.Registry
function Registry.new(rules)
  return setmetatable({ rules = rules, by_name = {}, order = {} }, Registry)
end

---@param impl ropelab.Impl
function Registry:add(impl)
  if not self.by_name[impl.name] then
    table.insert(self.order, impl.name)
  end
  self.by_name[impl.name] = impl
end

---@private
---@param where string
function Registry:require_any(where)
  if not self.order[1] then
    errors.raise("%s: the operator has no implementation yet; register one first", where)
  end
end

---@param where string
---@param name any
---@param label? string what the name is called there
---@return ropelab.Impl
function Registry:find(where, name, label)
  self:require_any(where)
  return validate.choice(where, label or "impl", name, self.by_name)
end

---@return string[] # in the order of their first registration
function Registry:names()
  return { unpack(self.order) }
end

---Checks and adds a user's implementation, in place of any of that name.
---@param where string
---@param name any
---@param definition any
function Registry:register(where, name, definition)
  local rules = self.rules
  if type(name) ~= "string" or not name:find "^[^%c]+$" then
    validate.fail(where, "name", "one line of text", name)
  elseif self.by_name[name] and self.by_name[name].id then
    errors.raise('%s: "%s" is built in, so it cannot be replaced; choose another name', where, name)
  end
  local types = { [rules.required] = "function", supports = "function", prepare = "function" }
  for key, kind in pairs(rules.optional or {}) do
    types[key] = kind
  end
  validate.type(where, "definition", definition, "table")
  validate.options(where, definition, validate.set(types, { "arithmetic" }))
  local kept = {}
  for _, key in ipairs(validate.sorted_keys(types)) do
    if definition[key] ~= nil or key == rules.required then
      kept[key] = validate.type(where, key, definition[key], types[key])
    end
  end
  local arithmetic = definition.arithmetic == nil and rules.arithmetic or definition.arithmetic
  validate.choice(where, "arithmetic", arithmetic, rules.arithmetics)
  self:add { name = name, definition = kept, arithmetic = arithmetic }
end

---Reads the option `impls` of a case.
---@param where string
---@param listed any
---@return string[]
function Registry:choose(where, listed)
  self:require_any(where)
  local names, seen = {}, {}
  for i, name in ipairs(validate.list(where, "impls", listed)) do
    self:find(where, name, ("impls[%d]"):format(i))
    if seen[name] then
      errors.raise('%s: impls names "%s" twice', where, name)
    end
    names[i], seen[name] = name, true
  end
  if #names == 0 then
    errors.raise("%s: impls is empty; it needs at least one name", where)
  end
  return names
end

---Asks a definition's `supports`.
---@param definition table
---@param problem table
---@return string? # why it declines; nil if it does not, or has no such function
function Registry.refusal(definition, problem)
  if definition.supports then
    local supported, reason = definition.supports(problem)
    return not supported and tostring(reason or "its supports function declines") or nil
  end
end

return Registry
