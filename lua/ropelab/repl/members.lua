-- Looks inside values without calling anything, so that no metamethod runs and no GPU is touched.
local annotations = require "ropelab.repl.annotations"
local scope = require "ropelab.repl.scope"

local members = {}

local LONGEST_CHAIN = 20

---@param value any
---@return string? # the annotated class of one of the library's objects
function members.class_of(value)
  local name = rawget(debug.getmetatable(value) or {}, "__name")
  local word = type(name) == "string" and name:match "%a+$"
  local class = word and word:gsub("^%l", string.upper)
  return class and annotations.types()[class] and class or nil
end

---@param value any
---@return table # all that it holds or inherits, by key; a computed field has the value true
local function contents(value)
  local found, class = {}, members.class_of(value)
  local layer = value
  for _ = 1, LONGEST_CHAIN do
    for key, member in next, type(layer) == "table" and layer or {} do
      if found[key] == nil then
        found[key] = member
      end
    end
    local metatable = debug.getmetatable(layer) or {}
    layer = rawget(metatable, "__index")
    -- A class whose `__index` is a function lists its methods apart.
    if type(layer) == "function" and class and rawget(metatable, "__methods") then
      layer = rawget(metatable, "__methods")
      for _, field in
        ipairs(annotations.fields(class --[[@as string]]))
      do
        found[field.name:match "[%w_]+"] = true
      end
    elseif type(layer) ~= "table" then
      break
    end
  end
  return found
end

---@param value any
---@return table<string, any> # the members that may follow a dot, but for private ones
function members.public(value)
  local public = {}
  for key, member in pairs(contents(value)) do
    if type(key) == "string" and key:find "^%a[%w_]*$" and not scope.KEYWORDS[key] then
      public[key] = member
    end
  end
  return public
end

---@param code string
---@return any # the value of the path that ends it, such as `results.rows[1]`; else nil
function members.resolve(code)
  local list, index = code:match "^(.*)%[(%d+)%]$"
  if list then
    return contents(members.resolve(list))[tonumber(index)]
  end
  local before, name = code:match "^(.-)([%w_]*)$"
  if before:find "%.$" and not before:find "%.%.$" then
    return contents(members.resolve(before:sub(1, -2)))[name]
  elseif not before:find ":$" then
    return scope.variables()[name]
  end
end

return members
