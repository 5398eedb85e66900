-- JSON in and out. dkjson builds the values, but it guesses at malformed text (it reads `[1 2]`,
-- and recurses without limit), so the syntax is checked here first.
local dkjson = require "dkjson"
local errors = require "ropelab.base.errors"
local validate = require "ropelab.base.validate"

local json = {}

json.MAX_DEPTH = 64
json.MAX_FILE_BYTES = 16 * 2 ^ 20

---Stands for `null` in a list, where nil would hide the entry.
json.null = setmetatable({}, { __name = "null" })

local OBJECT = {}

-- UTF-8 never holds this byte, so no string in a document can be mistaken for the mark.
local NAN_MARK = "\255"

-- Python writes these bare words. Each maps to a spelling that dkjson can read.
local NON_FINITE = { Infinity = "1e999", ["-Infinity"] = "-1e999", NaN = '"' .. NAN_MARK .. '"' }
local LITERALS = validate.set { "true", "false", "null" }
local CLOSERS = { ["{"] = "}", ["["] = "]" }

---@class ropelab.JsonScan
---@field text string
---@field where string
---@field pieces string[] the text before `copied`, respelled for dkjson
---@field copied integer

---@param scan ropelab.JsonScan
---@param at integer
---@param expected string
local function fail(scan, at, expected)
  local _, breaks = scan.text:sub(1, at - 1):gsub("\n", "")
  local found = scan.text:match("^[%w_.+-]+", at) or scan.text:sub(at, at)
  found = found == "" and "the end of the text"
    or found:find "^[ -~]" and "'" .. found:sub(1, 32) .. "'"
    or ("the byte 0x%02X"):format(found:byte())
  local template = "%s: invalid JSON at line %d: expected %s, got %s"
  errors.raise(template, scan.where, breaks + 1, expected, found)
end

---@param scan ropelab.JsonScan
---@param at integer
---@return integer at the first position that is not white space
---@return string character what is there; empty at the end
local function peek(scan, at)
  at = scan.text:find("[^ \t\r\n]", at) or #scan.text + 1
  return at, scan.text:sub(at, at)
end

---@param scan ropelab.JsonScan
---@param at integer the opening quote
---@return integer # the position after the string
local function skip_string(scan, at)
  local text = scan.text
  while true do
    at = text:find('["\\%z\1-\31\255]', at + 1) or #text + 1
    local character = text:sub(at, at)
    if character == '"' then
      return at + 1
    elseif character ~= "\\" then
      fail(scan, at, "UTF-8 text and a closing quote")
    elseif not (text:find('^["\\/bfnrt]', at + 1) or text:find("^u%x%x%x%x", at + 1)) then
      fail(scan, at + 1, "an escape after the backslash")
    end
    at = at + 1
  end
end

---@param word string
---@return boolean
local function is_number(word)
  local rest = word:match "^%-?0(.*)" or word:match "^%-?[1-9]%d*(.*)"
  rest = rest and (rest:match "^%.%d+(.*)" or rest)
  return rest ~= nil and (rest == "" or rest:find "^[eE][+-]?%d+$" ~= nil) and tonumber(word) ~= nil
end

---@param scan ropelab.JsonScan
---@param at integer
---@return integer # the position after the number or literal
local function skip_word(scan, at)
  local word = scan.text:match("^[%w_.+-]*", at)
  if NON_FINITE[word] then
    scan.pieces[#scan.pieces + 1] = scan.text:sub(scan.copied, at - 1) .. NON_FINITE[word]
    scan.copied = at + #word
  elseif not LITERALS[word] and not is_number(word) then
    fail(scan, at, "a value")
  end
  return at + #word
end

---@param scan ropelab.JsonScan
---@param from integer
---@return integer # the position after the colon
local function skip_key(scan, from)
  local at, character = peek(scan, from)
  if character ~= '"' then
    fail(scan, at, "a key in double quotes")
  end
  at, character = peek(scan, skip_string(scan, at))
  if character ~= ":" then
    fail(scan, at, "':'")
  end
  return at + 1
end

---@param scan ropelab.JsonScan
---@param from integer
---@param depth integer how many lists and objects enclose the value
---@return integer # the position after the value
local function skip_value(scan, from, depth)
  local at, character = peek(scan, from)
  local closer = CLOSERS[character]
  if not closer then
    return character == '"' and skip_string(scan, at) or skip_word(scan, at)
  elseif depth == json.MAX_DEPTH then
    fail(scan, at, ("at most %d levels of nesting"):format(json.MAX_DEPTH))
  end
  local after, following = peek(scan, at + 1)
  while following ~= closer do
    at = closer == "}" and skip_key(scan, at + 1) or at + 1
    after, following = peek(scan, skip_value(scan, at, depth + 1))
    if following ~= "," and following ~= closer then
      fail(scan, after, ("',' or '%s'"):format(closer))
    end
    at = after
  end
  return after + 1
end

---Restores NaN and drops the null members of objects, in place.
---@param value any
---@return any
local function settle(value)
  if value == NAN_MARK then
    return 0 / 0
  elseif type(value) == "table" then
    for key, inner in pairs(value) do
      if inner == json.null and type(key) == "string" then
        value[key] = nil
      else
        value[key] = settle(inner)
      end
    end
  end
  return value
end

---Reads one JSON value into plain tables. A byte-order mark, `Infinity`, `-Infinity` and `NaN` are
---accepted. An object loses its null members; any other null becomes `json.null`.
---@param text string
---@param where string starts each error message
---@return any
function json.decode(text, where)
  if text:find "^\255\254" or text:find "^\254\255" then
    errors.raise("%s: the text is UTF-16; save it as UTF-8", where)
  end
  local start = text:find "^\239\187\191" and 4 or 1
  local scan = { text = text, where = where, pieces = {}, copied = start }
  local at, character = peek(scan, skip_value(scan, start, 0))
  if character ~= "" then
    fail(scan, at, "the end of the text")
  end
  local respelled = table.concat(scan.pieces) .. text:sub(scan.copied)
  -- The explicit nils ask for tables without metatables.
  local value, _, problem = dkjson.decode(respelled, 1, json.null, nil, nil)
  if problem then
    errors.raise("%s: invalid JSON: %s", where, problem)
  end
  return settle(value)
end

---Decodes a file of at most `json.MAX_FILE_BYTES`.
---@param path string
---@param where string starts each error message, and the path follows it
---@return any
function json.read_file(path, where)
  if validate.type(where, "path", path, "string"):find "%z" then
    errors.raise("%s: path must not hold a zero byte", where)
  end
  local file, problem = io.open(path, "rb")
  if not file then
    return errors.raise("%s: cannot read %s", where, problem)
  end
  local text, read_problem = file:read(json.MAX_FILE_BYTES + 1)
  file:close()
  if read_problem then
    errors.raise("%s: cannot read %s: %s", where, path, read_problem)
  elseif text and #text > json.MAX_FILE_BYTES then
    local limit = json.MAX_FILE_BYTES / 2 ^ 20
    errors.raise("%s: %s is over the limit of %d MiB for a JSON file", where, path, limit)
  end
  return json.decode(text or "", where .. ": " .. path)
end

---Marks a table as an object, so that it is written as `{}` when empty, and not as `[]`.
---@generic T: table
---@param members T
---@return T
function json.object(members)
  return setmetatable(members, OBJECT)
end

---@param number number
---@return string # with the fewest digits, from 15 on, that read back as the same number
local function encode_number(number)
  if number ~= number then
    return "NaN"
  elseif math.abs(number) == math.huge then
    return number > 0 and "Infinity" or "-Infinity"
  elseif number % 1 == 0 and math.abs(number) <= validate.MAX_INTEGER then
    return ("%.0f"):format(number)
  end
  local text
  for digits = 15, 17 do
    text = ("%." .. digits .. "g"):format(number)
    if tonumber(text) == number then
      break
    end
  end
  return text
end

---@param text string
---@return string
local function encode_string(text)
  -- A stray byte, as in a compiler's message, must not make the whole document unreadable.
  return dkjson.quotestring((text:gsub(NAN_MARK, "\\xFF")))
end

---@param value any
---@param depth integer
---@return string
local function encode(value, depth)
  local kind = type(value)
  if value == nil or rawequal(value, json.null) then
    return "null"
  elseif kind == "boolean" then
    return tostring(value)
  elseif kind == "number" then
    return encode_number(value)
  elseif kind == "string" then
    return encode_string(value)
  elseif kind ~= "table" or (getmetatable(value) or OBJECT).__name then
    errors.raise("cannot write %s as JSON", validate.show(value))
  elseif depth == json.MAX_DEPTH then
    errors.raise("cannot write JSON that nests more than %d levels deep", json.MAX_DEPTH)
  end
  local parts = {}
  if validate.is_list(value) then
    for i, inner in ipairs(value) do
      parts[i] = encode(inner, depth + 1)
    end
    return "[" .. table.concat(parts, ",") .. "]"
  end
  for key in pairs(value) do
    if type(key) ~= "string" then
      errors.raise("cannot write a JSON object with the key %s", validate.show(key))
    end
  end
  for i, key in ipairs(validate.sorted_keys(value)) do
    parts[i] = encode_string(key) .. ":" .. encode(value[key], depth + 1)
  end
  return "{" .. table.concat(parts, ",") .. "}"
end

---Writes a value on one line, with sorted keys and numbers that read back exactly. Numbers that
---are not finite are spelled as Python spells them.
---@param value any
---@return string
function json.encode(value)
  return encode(value, 0)
end

return json
