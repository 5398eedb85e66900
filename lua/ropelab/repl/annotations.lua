-- Reads the LuaCATS comments in the library's embedded source, and in users' files.
local host = require "ropelab.host"

local annotations = {}

---@class ropelab.Annotated a parameter, a field or a result
---@field name string ends in "?" if it is optional
---@field type string
---@field text string

---@class ropelab.FunctionNotes
---@field name? string as its definition spells it
---@field text string
---@field params ropelab.Annotated[]
---@field returns ropelab.Annotated[]

---@class ropelab.TypeNotes
---@field text string
---@field alias? string the type that it stands for
---@field parents string[]
---@field fields ropelab.Annotated[]

local DEPTH = { ["("] = 1, ["{"] = 1, ["<"] = 1, [")"] = -1, ["}"] = -1, [">"] = -1 }

---@param text string a type, which may hold spaces, and then a description
---@return string type
---@return string description
local function split_type(text)
  local depth = 0
  for index, character in text:gmatch "()(.)" do
    depth = depth + (DEPTH[character] or 0)
    if character == " " and depth == 0 and not text:sub(index - 1, index - 1):find "[:,|]" then
      return text:sub(1, index - 1), (text:sub(index + 1):gsub("^# ", ""))
    end
  end
  return text, ""
end

---@param text string what follows the tag of a parameter or a field
---@return ropelab.Annotated
local function read_named(text)
  local name, rest = text:match "^(%S*)%s*(.*)"
  local kind, description = split_type(rest)
  return { name = name, type = kind, text = description }
end

---@param source string
---@return string[]
local function lines_of(source)
  local lines = {}
  for line in (source .. "\n"):gmatch "[ \t]*([^\n]*)\n" do
    lines[#lines + 1] = line:gsub("\r$", "")
  end
  return lines
end

---@param lines string[]
---@param number integer
---@return string prose of the comment that ends just above that line
---@return string[] tagged its other lines
local function comment_above(lines, number)
  local prose, tagged = {}, {}
  for index = number - 1, 1, -1 do
    local text = (lines[index] or ""):match "^%-%-%-%s*(.*)"
    if not text then
      break
    end
    table.insert(text:find "^@" and tagged or prose, 1, text)
  end
  return table.concat(prose, " "), tagged
end

---@param chunk_name string
---@return string
local function source_of(chunk_name)
  local path = chunk_name:match "^@%[ropelab%]/(.*)%.lua$"
  if path then
    return host.sources()[("ropelab/" .. path):gsub("/init$", ""):gsub("/", ".")] or ""
  end
  local file = chunk_name:find "^@" and io.open(chunk_name:sub(2), "rb")
  if not file then
    return ""
  end
  local text = file:read "*a"
  file:close()
  return text or ""
end

---@param subject function
---@return ropelab.FunctionNotes
function annotations.of_function(subject)
  local info = debug.getinfo(subject, "S")
  local lines = lines_of(source_of(info.source))
  local prose, tagged = comment_above(lines, info.linedefined)
  local name = (lines[info.linedefined] or ""):match "function%s+([%w_.:]+)"
  local notes = { name = name, text = prose, params = {}, returns = {} }
  for _, line in ipairs(tagged) do
    local tag, rest = line:match "^@(%a*)%s*(.*)"
    if tag == "param" then
      table.insert(notes.params, read_named(rest))
    elseif tag == "return" then
      table.insert(notes.returns, read_named("returns " .. rest))
    end
  end
  return notes
end

---@param types table<string, ropelab.TypeNotes> a class may be spread over several modules
---@param lines string[]
local function read_types(types, lines)
  local current, open_alias
  for number, line in ipairs(lines) do
    local tag, name, rest = line:match "^%-%-%-@(%a+) ropelab%.([%w_]+)(.*)"
    local field = line:match "^%-%-%-@field (.*)"
    local choice = line:match "^%-%-%-| (.*)"
    if choice and open_alias then
      open_alias.alias = (open_alias.alias .. " | " .. choice):gsub("^ | ", "")
    elseif tag == "alias" then
      local alias, text = split_type(rest:sub(2))
      types[name] = { alias = alias, text = text, parents = {}, fields = {} }
      open_alias = types[name]
    elseif tag == "class" then
      current = types[name] or { text = "", parents = {}, fields = {} }
      types[name], current.text = current, current.text .. comment_above(lines, number)
      for parent in rest:gmatch "[:,] ropelab%.([%w_]+)" do
        table.insert(current.parents, parent)
      end
    elseif not line:find "^%-%-%-" then
      current = nil
    elseif current and field and not (field:find "^package " or field:find "^private ") then
      table.insert(current.fields, read_named(field))
    end
  end
end

---@type table<string, ropelab.TypeNotes>?
local known_types

---@return table<string, ropelab.TypeNotes> # the library's classes and aliases, without "ropelab."
function annotations.types()
  if not known_types then
    local types = {}
    for _, source in pairs(host.sources()) do
      read_types(types, lines_of(source))
    end
    known_types = types
  end
  return known_types
end

---@param class string
---@return ropelab.Annotated[] # its public fields, then those that it inherits
function annotations.fields(class)
  local fields, seen = {}, {}
  ---@param notes? ropelab.TypeNotes
  local function collect(notes)
    for _, field in ipairs(notes and notes.fields or {}) do
      local name = field.name:match "^%a[%w_]*"
      if name and not seen[name] then
        fields[#fields + 1], seen[name] = field, true
      end
    end
    for _, parent in ipairs(notes and notes.parents or {}) do
      collect(annotations.types()[parent])
    end
  end
  collect(annotations.types()[class])
  return fields
end

return annotations
