-- What tells a sweep from the others of its script. Its place in the running order cannot, since
-- `pairs` has another order in each process. So this reads the stack: the keys of the loops that
-- the call stands in, its lines, and the plain values that the case has captured.
local bit = require "bit"
local errors = require "ropelab.base.errors"
local host = require "ropelab.host"
local util = require "jit.util"

local identity = {}

---@class ropelab.Identity
---@field turn? string a digest of what the enclosing `for` loops are at; absent outside any
---@field unordered? boolean one of them has no fixed order
---@field nth integer its place among the script's sweeps of that turn
---@field site string a digest of the lines that led to the call
---@field closure string a digest of the case and its upvalues

---@alias ropelab.Variables table<string, any[]> the values that variables of each name hold

local MAX_DEPTH, MOST_ENTRIES = 4, 64
-- LuaJIT rewrites loops and returns as they grow hot. Their opcodes start here, with ITERC.
local FIRST_REWRITTEN_OPCODE = 69

---@type table<string, integer> how many sweeps each turn has had
local counts = {}

---@type table<any, string> as first seen, since a loop's body may write its findings into an item
local items = setmetatable({}, { __mode = "k" })

---@type table<any, true> their contents are no part of any sweep
local modules = setmetatable({}, { __mode = "k" })

---@param shared ropelab.Variables
---@param name string
---@param value any
---@return boolean
local function holds(shared, name, value)
  for _, other in ipairs(shared[name] or {}) do
    if rawequal(other, value) then
      return true
    end
  end
  return false
end

---What tells functions apart that start on one line, of one file or of several.
---@param body function written in Lua
---@return any[]
local function code_of(body)
  local info, code = util.funcinfo(body), {}
  for place = 1, info.bytecodes - 1 do
    local instruction = util.funcbc(body, place) --[[@as integer]]
    code[place] = bit.band(instruction, 0xff) < FIRST_REWRITTEN_OPCODE and instruction or 0
  end
  for index = -info.gcconsts, info.nconsts - 1 do
    local constant = util.funck(body, index)
    code[#code + 1] = (type(constant) == "string" or type(constant) == "number") and constant
  end
  return code
end

---@param value any
---@param shared ropelab.Variables upvalues to leave out
---@param depth integer
---@return any # plain data that is alike in every process
local function sketch(value, shared, depth)
  local kind = type(value)
  if kind ~= "table" and kind ~= "function" then
    return (kind == "string" or kind == "number" or kind == "boolean") and value or kind
  elseif depth == MAX_DEPTH or modules[value] or kind == "table" and getmetatable(value) then
    return kind
  end
  local parts = {}
  if kind == "function" then
    local info = debug.getinfo(value, "Su")
    local is_library = errors.is_library(info.source)
    parts[0] = is_library or info.what == "C" or { info.linedefined, code_of(value) }
    for i = 1, info.what == "C" and 0 or info.nups do
      local name, inner = debug.getupvalue(value, i)
      if not (holds(shared, name, inner) or is_library and type(inner) == "function") then
        parts[name] = sketch(inner, shared, depth + 1)
      end
    end
    return parts
  end
  local count = 0
  for key, inner in next, value do
    count = count + 1
    if count > MOST_ENTRIES then
      return kind
    elseif type(key) == "string" or type(key) == "number" then
      parts[key] = sketch(inner, shared, depth + 1)
    end
  end
  return parts
end

---@class ropelab.Surroundings
---@field name string the sweep's
---@field shared ropelab.Variables

---@param item table
---@param name string
---@return table? # the item's fields that are words of the name
local function naming_fields(item, name)
  local fields = {}
  for key, inner in next, item do
    local is_word = type(inner) == "string"
      and inner:find "%w"
      and (" " .. name .. " "):find("%W" .. inner:gsub("%W", "%%%0") .. "%W")
    if is_word and (type(key) == "string" or type(key) == "number") then
      fields[key] = inner
    end
  end
  return next(fields) and fields
end

---An item that gives the sweep its name is known by that, since its other fields may hold what
---differs from run to run, such as a time or a temporary path.
---@param item any
---@param around ropelab.Surroundings
---@return any
local function item_key(item, around)
  if type(item) ~= "table" and type(item) ~= "function" then
    return sketch(item, around.shared, 0)
  end
  items[item] = items[item] or host.digest(sketch(item, around.shared, 1))
  return type(item) == "table" and naming_fields(item, around.name) or items[item]
end

---@class ropelab.Stack
---@field names string[] the user's local variables, outermost first
---@field values any[]
---@field lines integer[]

---@return ropelab.Stack
local function read_stack()
  local stack, levels = { names = {}, values = {}, lines = {} }, {}
  for level = 2, math.huge do
    local frame = debug.getinfo(level, "Sl")
    if not frame then
      break
    elseif frame.what ~= "C" and not errors.is_library(frame.source) then
      table.insert(levels, 1, level)
      table.insert(stack.lines, frame.currentline)
    end
  end
  for _, level in ipairs(levels) do
    for index = 1, math.huge do
      local name, value = debug.getlocal(level, index)
      if not name then
        break
      elseif name == "(for index)" or name == "(for generator)" then
        -- Compiled code does not keep the variables that it has no more use for.
        jit.off(debug.getinfo(level, "f").func)
      end
      stack.names[#stack.names + 1] = name
      stack.values[#stack.names] = value
    end
  end
  return stack
end

---What a numeric loop is at: an item, if it counts through a list, which `pairs` may have filled.
---@param stack ropelab.Stack
---@param at integer the place of its hidden variables: index, limit and step
---@param around ropelab.Surroundings
---@return any
local function counted_key(stack, at, around)
  local limit, index = stack.values[at + 1], stack.values[at + 3]
  for place = at - 1, 1, -1 do
    local list = stack.values[place]
    local kind = type(list) == "table" and #list == limit and type(rawget(list, index))
    if kind == "string" or kind == "table" or kind == "function" then
      return item_key(list[index], around)
    end
  end
  return index
end

---@param stack ropelab.Stack
---@param at integer the place of a generic loop's hidden variables: generator, state and control
---@param around ropelab.Surroundings
---@return any key
---@return boolean unordered
local function generic_key(stack, at, around)
  local generator, state, key = stack.values[at], stack.values[at + 1], stack.values[at + 3]
  local is_table = type(state) == "table"
  if is_table and type(key) == "number" and rawget(state, 1) ~= nil and key <= #state then
    return item_key(rawget(state, key), around), false
  elseif generator == next and (type(key) == "table" or type(key) == "function") then
    return { item_key(key, around), item_key(rawget(state, key), around) }, true
  end
  return item_key(key, around), generator == next
end

---Identifies the sweep that the script is calling for. Call it once for each.
---@param name string
---@param case function
---@return ropelab.Identity
function identity.of(name, case)
  if not next(modules) then
    for _, module in pairs(package.loaded) do
      modules[module] = true
    end
  end
  local stack, keys, unordered = read_stack(), {}, nil
  -- What is declared before the first loop is the same variable in every turn. It cannot tell them
  -- apart, and may be a counter or a cache that depends on what has run.
  local shared = {}
  local around = { name = name, shared = shared }
  for at, variable in ipairs(stack.names) do
    if variable == "(for index)" then
      keys[#keys + 1] = { counted_key(stack, at, around) }
    elseif variable == "(for generator)" then
      local key, is_unordered = generic_key(stack, at, around)
      keys[#keys + 1], unordered = { key }, is_unordered or unordered
    elseif not keys[1] then
      shared[variable] = shared[variable] or {}
      shared[variable][#shared[variable] + 1] = stack.values[at]
    end
  end
  local turn = keys[1] and host.digest(keys)
  counts[turn or ""] = (counts[turn or ""] or 0) + 1
  return {
    turn = turn,
    unordered = unordered,
    nth = counts[turn or ""],
    site = host.digest(stack.lines),
    closure = host.digest(sketch(case, turn and shared or {}, 0)),
  }
end

return identity
