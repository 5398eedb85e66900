-- Rows for other programs, as CSV and JSON, with every digit.
local json = require "ropelab.base.json"
local printable = require "ropelab.base.printable"
local utf8 = require "ropelab.base.utf8"
local validate = require "ropelab.base.validate"

local records = {}

---@param value any
---@return string
local function csv_cell(value)
  if value == nil then
    return ""
  elseif type(value) == "table" then
    value = json.encode(value)
  elseif type(value) ~= "string" then
    return json.encode(value)
  end
  -- A spreadsheet runs text that starts like a formula, even in quotes.
  if value:find "^%s*[=+@-]" or value:find "^[\t\r]" then
    value = "'" .. value
  end
  value = value:gsub("[^\r]+", printable.lines) -- CSV has no escapes, and may go to a terminal
  return value:find '[",;\t\r\n]' and '"' .. value:gsub('"', '""') .. '"' or value
end

---@param rows table[]
---@param leading string[] fields that get a column even if no row has them
---@return string[] parameters
---@return string[] fields
local function csv_columns(rows, leading)
  local parameters, others = {}, {}
  for _, row in ipairs(rows) do
    for name in pairs(row.params) do
      parameters[name] = true
    end
    for name in pairs(row) do
      others[name] = true
    end
  end
  others.sweep, others.params = nil, nil
  for _, name in ipairs(leading) do
    others[name] = nil
  end
  local rest = validate.sorted_keys(others)
  local fields = table.move(rest, 1, #rest, #leading + 1, { unpack(leading) })
  return validate.sorted_keys(parameters), fields
end

---@param parameters string[]
---@param fields string[]
---@return string
local function csv_header(parameters, fields)
  local titles, taken = { "sweep" }, validate.set(fields, { "sweep" })
  local named = validate.set(parameters)
  for _, name in ipairs(parameters) do
    local title = name
    while taken[title] or title ~= name and named[title] do
      title = "params." .. title
    end
    titles[#titles + 1], taken[title] = csv_cell(title), true
  end
  for _, name in ipairs(fields) do
    titles[#titles + 1] = csv_cell(name)
  end
  return table.concat(titles, ",")
end

---One table: the sweep, each parameter, the leading fields, then any others by name.
---@param rows table[] each has `sweep` and `params`
---@param leading string[]
---@return string
function records.csv(rows, leading)
  local parameters, fields = csv_columns(rows, leading)
  local lines = { csv_header(parameters, fields) }
  for i, row in ipairs(rows) do
    local cells = { csv_cell(row.sweep) }
    for _, name in ipairs(parameters) do
      cells[#cells + 1] = csv_cell(row.params[name])
    end
    for _, name in ipairs(fields) do
      local value = row[name]
      cells[#cells + 1] = csv_cell(name == "warnings" and table.concat(value, "; ") or value)
    end
    lines[i + 1] = table.concat(cells, ",")
  end
  return table.concat(lines, "\n")
end

---@param value any
---@return any # a copy, with strings for the numbers that JSON cannot hold
local function strict(value)
  if type(value) == "number" and value * 0 ~= 0 then
    return json.encode(value)
  elseif type(value) == "string" then
    return utf8.mend(value)
  elseif type(value) ~= "table" or value == json.null then
    return value
  end
  local copy = {}
  for key, inner in pairs(value) do
    copy[key] = strict(inner)
  end
  return copy
end

---@param control string the last byte of one that JSON allows bare, but a terminal may obey
---@return string
local function escape(control)
  return ("\\u%04x"):format(control:byte())
end

-- The mark of a stray byte is written as it is in the other formats.
local UNESCAPED = { ["\\ufffd"] = utf8.mend "\255" }

---One array, on one line.
---@param rows table[] each has `params`
---@return string
function records.json(rows)
  local objects = {}
  for i, row in ipairs(rows) do
    local copy = strict(row)
    json.object(copy.params)
    local text = json.encode(copy):gsub("\\[\\u]%x?%x?%x?%x?", UNESCAPED)
    objects[i] = text:gsub("\194([\128-\159])", escape):gsub("\127", escape)
  end
  return "[" .. table.concat(objects, ",") .. "]"
end

return records
