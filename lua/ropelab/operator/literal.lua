-- Plain data, such as a case: copying it, and writing it as Lua.
local json = require "ropelab.base.json"
local validate = require "ropelab.base.validate"

local literal = {}

local MAX_DEPTH = 8

---@generic T
---@param value T
---@return T # a copy that shares no plain table with it, or within itself
function literal.copy(value)
  if type(value) ~= "table" or getmetatable(value) then
    return value
  end
  local copy = {}
  for key, inner in pairs(value) do
    copy[key] = literal.copy(inner)
  end
  return copy
end

---@param value any
---@param depth? integer
---@return string? # Lua that makes it; nil if it is not plain data
function literal.source(value, depth)
  depth = depth or 0
  if type(value) == "string" then
    return (("%q"):format(value):gsub("\n", "n"))
  elseif type(value) == "boolean" or type(value) == "number" and value * 0 == 0 then
    return json.encode(value)
  elseif depth > 0 and type(value) == "table" and (getmetatable(value) or {}).__name then
    return getmetatable(value).__name:match "^[%a_]+$" -- a variable, for the reader to supply
  elseif type(value) ~= "table" or getmetatable(value) or depth > MAX_DEPTH then
    return nil
  end
  local parts, is_list = {}, validate.is_list(value)
  for key, inner in (is_list and ipairs or pairs)(value) do
    local name, text = literal.source(key, depth + 1), literal.source(inner, depth + 1)
    if not name or not text then
      return nil
    end
    name = name:match '^"([%a_][%w_]*)"$' or ("[%s]"):format(name)
    parts[#parts + 1] = is_list and text or name .. " = " .. text
  end
  if not is_list then
    table.sort(parts)
  end
  return #parts == 0 and "{}" or "{ " .. table.concat(parts, ", ") .. " }"
end

return literal
