-- JSON in and out. The parser is ours because the packaged ones guess at malformed text: dkjson
-- reads `[1 2]` and recurses without limit, and lua-cjson takes `NaN` only with `01` and `0x1`.
local dkjson = require "dkjson"
local errors = require "ropelab.base.errors"
local utf8 = require "ropelab.base.utf8"
local validate = require "ropelab.base.validate"

local json = {}

json.MAX_DEPTH = 64
json.MAX_FILE_BYTES = 16 * 2 ^ 20

---Stands for `null` in a list, where nil would hide the entry.
json.null = setmetatable({}, { __name = "null" })

local OBJECT = {}

-- Python writes the last three.
local WORDS = {
  ["true"] = true,
  ["false"] = false,
  null = json.null,
  Infinity = math.huge,
  ["-Infinity"] = -math.huge,
  NaN = 0 / 0,
}
-- stylua: ignore
local ESCAPES = {
  ['"'] = '"', ["\\"] = "\\", ["/"] = "/", b = "\b", f = "\f", n = "\n", r = "\r", t = "\t",
}
local CLOSERS = { ["{"] = "}", ["["] = "]" }

---@class ropelab.JsonScan
---@field text string
---@field where string

---@param scan ropelab.JsonScan
---@param at integer
---@param expected string
---@return any # never
local function fail(scan, at, expected)
  local _, breaks = scan.text:sub(1, at - 1):gsub("\n", "")
  local found = scan.text:match("^[%w_.+-]+", at) or scan.text:sub(at, at)
  found = found == "" and "the end of the text"
    or found:find "^[ -~]" and "'" .. found:sub(1, 32) .. "'"
    or ("the byte 0x%02X"):format(found:byte())
  local template = "%s: invalid JSON at line %d: expected %s, got %s"
  return errors.raise(template, scan.where, breaks + 1, expected, found)
end

---@param scan ropelab.JsonScan
---@param at integer
---@return integer at the first position that is not white space
---@return string character what is there; empty at the end
local function peek(scan, at)
  at = scan.text:find("[^ \t\r\n]", at) or #scan.text + 1
  return at, scan.text:sub(at, at)
end

---@param code integer
---@return string
local function utf8_of(code)
  local tail, room = "", 0x80 -- what the first byte can hold
  while code >= room do
    tail = string.char(0x80 + code % 0x40) .. tail
    code, room = math.floor(code / 0x40), 2 ^ (6 - #tail)
  end
  return string.char(0x100 - 2 * room + code) .. tail
end

---@param scan ropelab.JsonScan
---@param at integer just after the backslash
---@return string
---@return integer after
local function read_escape(scan, at)
  local high, low = scan.text:match("^u([dD][89abAB]%x%x)\\u([dD][c-fC-F]%x%x)", at)
  local unit, plain = scan.text:match("^u(%x%x%x%x)", at), ESCAPES[scan.text:sub(at, at)]
  if high then
    local code = 0x10000 + (tonumber(high, 16) - 0xD800) * 0x400 + tonumber(low, 16) - 0xDC00
    return utf8_of(code), at + 11
  elseif unit then
    return utf8_of(tonumber(unit, 16)), at + 5
  end
  return plain or fail(scan, at, "an escape after the backslash"), at + 1
end

---@param scan ropelab.JsonScan
---@param from integer just after the opening quote
---@return string
---@return integer after
local function read_string(scan, from)
  local text, pieces = scan.text, {}
  while true do
    local at = text:find('["\\%z\1-\31\255]', from) or #text + 1
    local character = text:sub(at, at)
    pieces[#pieces + 1] = text:sub(from, at - 1)
    if character == '"' then
      return pieces[2] and table.concat(pieces) or pieces[1], at + 1
    elseif character ~= "\\" then
      fail(scan, at, "UTF-8 text and a closing quote")
    end
    pieces[#pieces + 1], from = read_escape(scan, at + 1)
  end
end

---@param scan ropelab.JsonScan
---@param at integer
---@return any # a number or a literal
---@return integer after
local function read_word(scan, at)
  local word = scan.text:match("^[%w_.+-]*", at)
  if WORDS[word] ~= nil then
    return WORDS[word], at + #word
  end
  local rest = word:match "^%-?0(.*)" or word:match "^%-?[1-9]%d*(.*)"
  rest = rest and (rest:match "^%.%d+(.*)" or rest)
  local is_number = rest and (rest == "" or rest:find "^[eE][+-]?%d+$")
  return is_number and tonumber(word) or fail(scan, at, "a value"), at + #word
end

---@param scan ropelab.JsonScan
---@param from integer
---@return string
---@return integer after the colon
local function read_key(scan, from)
  local at, character = peek(scan, from)
  if character ~= '"' then
    fail(scan, at, "a key in double quotes")
  end
  local key, after = read_string(scan, at + 1)
  at, character = peek(scan, after)
  if character ~= ":" then
    fail(scan, at, "':'")
  end
  return key, at + 1
end

---@param scan ropelab.JsonScan
---@param from integer
---@param depth integer how many lists and objects enclose the value
---@return any
---@return integer after
local function read_value(scan, from, depth)
  local at, character = peek(scan, from)
  local closer = CLOSERS[character]
  if character == '"' then
    return read_string(scan, at + 1)
  elseif not closer then
    return read_word(scan, at)
  elseif depth == json.MAX_DEPTH then
    fail(scan, at, ("at most %d levels of nesting"):format(json.MAX_DEPTH))
  end
  local members, count = {}, 0
  local after, following = peek(scan, at + 1)
  while following ~= closer do
    ---@type string|integer, integer
    local key, start = count + 1, at + 1
    if closer == "}" then
      key, start = read_key(scan, start)
    end
    local value, ending = read_value(scan, start, depth + 1)
    if value == json.null and closer == "}" then
      value = nil
    end
    after, following = peek(scan, ending)
    if following ~= "," and following ~= closer then
      fail(scan, after, ("',' or '%s'"):format(closer))
    end
    members[key], count, at = value, count + 1, after
  end
  return members, after + 1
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
  local scan = { text = text, where = where }
  local value, after = read_value(scan, text:find "^\239\187\191" and 4 or 1, 0)
  local at, character = peek(scan, after)
  if character ~= "" then
    fail(scan, at, "the end of the text")
  end
  return value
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
  return dkjson.quotestring(utf8.spell(text))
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
