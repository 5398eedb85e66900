-- Argument checks. The FFI ignores unknown keys and truncates fractions, so Lua refuses them first.
-- `where` is the public function and `name` the argument; both appear in the message.
local errors = require "ropelab.base.errors"

local validate = {}

-- Past this, a Lua number cannot tell neighbouring integers apart.
validate.MAX_INTEGER = 2 ^ 53

---A value as an error message shows it.
---@param value any
---@return string
function validate.show(value)
  if type(value) == "string" then
    return ('"%s"'):format(value)
  elseif type(value) == "table" then
    local class = getmetatable(value)
    return "a " .. (type(class) == "table" and rawget(class, "__name") or "table")
  elseif type(value) == "function" then
    return "a function"
  end
  return tostring(value)
end

---@param where string
---@param name string
---@param expected string
---@param value any
function validate.fail(where, name, expected, value)
  errors.raise("%s: %s must be %s, got %s", where, name, expected, validate.show(value))
end

---@param a string
---@param b string
---@return integer
local function edit_distance(a, b)
  local above = {}
  for j = 0, #b do
    above[j] = j
  end
  for i = 1, #a do
    local row = { [0] = i }
    for j = 1, #b do
      local change = a:byte(i) == b:byte(j) and 0 or 1
      row[j] = math.min(above[j] + 1, row[j - 1] + 1, above[j - 1] + change)
    end
    above = row
  end
  return above[#b]
end

---The keys of a table as sorted strings, since `pairs` has no fixed order.
---@param map table
---@return string[]
function validate.sorted_keys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = tostring(key)
  end
  table.sort(keys)
  return keys
end

---Advice for a name that is not a key of `known`: the nearest key, or else all of them.
---@param name any
---@param known table
---@return string
function validate.suggest(name, known)
  local keys, word = validate.sorted_keys(known), tostring(name):lower():sub(1, 64)
  local nearest, least = nil, math.max(2, #word / 3) + 0.5
  for _, key in ipairs(keys) do
    local distance = edit_distance(word, key:lower())
    if distance < least and distance < #word then
      nearest, least = key, distance
    end
  end
  if nearest then
    return ('did you mean "%s"?'):format(nearest)
  end
  return #keys == 0 and "there are none" or "expected one of " .. table.concat(keys, ", ")
end

---A set of names, from lists of them and other sets.
---@param ... table
---@return table<string, true>
function validate.set(...)
  local set = {}
  for _, names in ipairs { ... } do
    for key, name in pairs(names) do
      set[type(key) == "number" and name or key] = true
    end
  end
  return set
end

local NO_OPTIONS = {}

---Whether a table has at most four keys, all known. Launches check their options every time, and
---a loop here would keep LuaJIT from compiling a launch as one trace.
---@param options table
---@param known table<string, any>
---@return boolean
local function has_few_known_keys(options, known)
  local key = next(options)
  if known[key] then
    key = next(options, key)
  end
  if known[key] then
    key = next(options, key)
  end
  if known[key] then
    key = next(options, key)
  end
  if known[key] then
    key = next(options, key)
  end
  return key == nil
end

---Checks an options table against a set of keys. Nil reads as an empty table, which is shared.
---@param where string
---@param options any
---@param known table<string, any>
---@return table
function validate.options(where, options, known)
  if options == nil then
    return NO_OPTIONS
  end
  local class = getmetatable(options)
  if type(options) ~= "table" or class and class.__name then
    validate.fail(where, "options", "a table", options)
  elseif class and class.__index then -- some readers would see the inherited keys, and others not
    errors.raise("%s: options must hold their own keys, not inherit them through __index", where)
  end
  if has_few_known_keys(options, known) then
    return options
  end
  for key in pairs(options) do
    if not known[key] then
      local advice = validate.suggest(key, known)
      errors.raise("%s: unknown option %s; %s", where, validate.show(key), advice)
    end
  end
  return options
end

---Refuses an argument that Lua would drop, where other libraries give it a meaning.
---@param where string
---@param advice string
---@param ... any what follows the last parameter
function validate.no_more(where, advice, ...)
  if ... ~= nil then
    errors.raise("%s: one argument too many, %s; %s", where, validate.show((...)), advice)
  end
end

---@param where string
---@param name string
---@param value any
---@param least? number
---@param most? number
---@return integer
function validate.integer(where, name, value, least, most)
  local low, high = least or -validate.MAX_INTEGER, most or validate.MAX_INTEGER
  if type(value) ~= "number" or value ~= math.floor(value) or value < low or value > high then
    local range = most and (" from %d to %d"):format(low, high)
      or least and (" from %d to 2^53"):format(low)
      or " within 2^53"
    validate.fail(where, name, "an integer" .. range, value)
  end
  return value
end

---@param where string
---@param name string
---@param value any
---@param least? number
---@return number # finite
function validate.number(where, name, value, least)
  if type(value) ~= "number" or value * 0 ~= 0 or least and value < least then
    local range = least and (" of at least %g"):format(least) or ""
    validate.fail(where, name, "a finite number" .. range, value)
  end
  return value
end

---@param where string
---@param name string
---@param value any
---@return number # finite and above zero
function validate.positive(where, name, value)
  if type(value) ~= "number" or value * 0 ~= 0 or value <= 0 then
    validate.fail(where, name, "a positive number", value)
  end
  return value
end

---@param where string
---@param name string
---@param value any
---@return boolean # false for nil
function validate.flag(where, name, value)
  if value ~= nil and type(value) ~= "boolean" then
    validate.fail(where, name, "true or false", value)
  end
  return value == true
end

---@generic T
---@param where string
---@param name string
---@param value T
---@param expected type
---@return T
function validate.type(where, name, value, expected)
  if type(value) ~= expected then
    validate.fail(where, name, "a " .. expected, value)
  end
  return value
end

---Looks a name up among the choices.
---@generic T
---@param where string
---@param name string
---@param value any
---@param choices table<string, T>
---@return T
function validate.choice(where, name, value, choices)
  local chosen = choices[value]
  if chosen == nil then
    local names = table.concat(validate.sorted_keys(choices), ", ")
    validate.fail(where, name, "one of " .. names, value)
  end
  return chosen
end

local SHORT_LISTS = { [0] = {}, { true }, { true, true }, { true, true, true } }

---Whether a value is a plain table with the keys 1 to n and no others.
---@param value any
---@return boolean
function validate.is_list(value)
  if type(value) ~= "table" or getmetatable(value) then
    return false
  elseif #value <= 3 and has_few_known_keys(value, SHORT_LISTS[#value]) then
    return #value < 2 or value[1] ~= nil and value[2] ~= nil
  end
  local count = 0
  for _ in pairs(value) do
    count = count + 1
    if value[count] == nil then
      return false
    end
  end
  return true
end

---@generic T
---@param where string
---@param name string
---@param value T
---@return T
function validate.list(where, name, value)
  if not validate.is_list(value) then
    validate.fail(where, name, "a list", value)
  end
  return value
end

---As `show`, but a list is told by its length.
---@param value any
---@return string
function validate.show_length(value)
  return validate.is_list(value) and "a list of " .. #value or validate.show(value)
end

---As `fail`, where it may be a list of the wrong length.
---@param where string
---@param name string
---@param expected string
---@param value any
function validate.fail_list(where, name, expected, value)
  errors.raise("%s: %s must be %s, got %s", where, name, expected, validate.show_length(value))
end

return validate
