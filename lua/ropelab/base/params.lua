-- A point's parameters: plain data, so that a point can be compared, printed and saved.
local number = require "ropelab.base.number"
local validate = require "ropelab.base.validate"

local params = {}

---@alias ropelab.Params table<string, any>

local SCALARS = validate.set { "number", "string", "boolean" }
local MAX_DEPTH = 8

---@param value any
---@param depth integer
---@return boolean
local function is_data(value, depth)
  if type(value) ~= "table" then
    return SCALARS[type(value)] == true
  elseif getmetatable(value) or depth > MAX_DEPTH then
    return false
  end
  local is_list = validate.is_list(value)
  for key, item in pairs(value) do
    if not (is_list or type(key) == "string") or not is_data(item, depth + 1) then
      return false
    end
  end
  return true
end

---@param label string
---@param value any
function params.check_value(label, value)
  if not is_data(value, 1) then
    validate.fail("sweep", label, "a number, a string, a boolean or a table of them", value)
  end
end

---@param label string
---@param point any
---@return ropelab.Params
function params.check(label, point)
  for name, value in pairs(validate.type("sweep", label, point, "table")) do
    if type(name) ~= "string" then
      validate.fail("sweep", "each key of " .. label, "a name", name)
    end
    params.check_value(label .. "." .. name, value)
  end
  return point
end

---@param value any
---@param show_scalar fun(value: any): string
---@return string
local function serialise(value, show_scalar)
  if type(value) ~= "table" then
    return show_scalar(value)
  end
  local items = {}
  for i, item in ipairs(value) do
    items[i] = serialise(item, show_scalar)
  end
  for i, name in ipairs(#items == 0 and validate.sorted_keys(value) or {}) do
    items[i] = name .. "=" .. serialise(value[name], show_scalar)
  end
  return "{" .. table.concat(items, ",") .. "}"
end

---@param value any
---@return string
local function exact(value)
  local template = type(value) == "number" and "%.17g" or type(value) == "string" and "%q"
  return template and template:format(value) or tostring(value)
end

---A string that equal points or values, and no others, share.
---@param value any
---@return string
function params.key(value)
  return serialise(value, exact)
end

---@param value any
---@return string
local function plain(value)
  return type(value) == "number" and number.plain(value) or tostring(value)
end

---A value as a table shows it.
---@param value any
---@return string
function params.show(value)
  return value == nil and "-" or serialise(value, plain)
end

---A point as a message shows it.
---@param point ropelab.Params
---@return string
function params.label(point)
  local words = {}
  for i, name in ipairs(validate.sorted_keys(point)) do
    words[i] = name .. "=" .. params.show(point[name])
  end
  return #words > 0 and table.concat(words, " ") or "(no parameters)"
end

return params
