-- A table as one line of JSON that is valid UTF-8, and yet reads back byte for byte. Where a string
-- has stray bytes, they are spelled `\xE9` and the line says so in `bytes_spelled`.
local json = require "ropelab.base.json"
local utf8 = require "ropelab.base.utf8"

local record = {}

---@param value any
---@param change fun(text: string): string
---@return any # a copy with every string changed, keys included
local function map_strings(value, change)
  if type(value) == "string" then
    return change(value)
  elseif type(value) ~= "table" or value == json.null then
    return value
  end
  local copy = {}
  for key, inner in pairs(value) do
    copy[map_strings(key, change)] = map_strings(inner, change)
  end
  return setmetatable(copy, getmetatable(value))
end

---@param fields table with names for keys
---@return string
function record.encode(fields)
  local line = json.encode(fields)
  if not line:find("\\\\x", 1, true) then
    return line
  end
  local has_strays = false
  local spelled = map_strings(fields, function(text)
    has_strays = has_strays or utf8.spell(text) ~= text
    return utf8.spell((text:gsub("\\(x%x%x)", "\\x5C%1")))
  end)
  spelled.bytes_spelled = true
  return has_strays and json.encode(spelled) or line
end

---@param digits string
---@return string
local function byte_of(digits)
  return string.char(tonumber(digits, 16))
end

---@param line string
---@param where string starts each error message
---@return any
function record.decode(line, where)
  local fields = json.decode(line, where)
  if type(fields) ~= "table" or fields.bytes_spelled ~= true then
    return fields
  end
  fields.bytes_spelled = nil
  return map_strings(fields, function(text)
    return (text:gsub("\\x(%x%x)", byte_of))
  end)
end

return record
