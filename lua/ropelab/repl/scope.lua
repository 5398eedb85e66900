-- Locals that outlive their entry. A closure holds each one, and later entries join its upvalue, so
-- every function that names the variable shares it, as in one long chunk.
local validate = require "ropelab.base.validate"

local scope = {}

local KEEP = "_ropelab_keep"
local WORD = "%f[%w_\128-\255]()([%a_\128-\255][%w_\128-\255]*)"

scope.KEYWORDS = validate.set(
  { "and", "break", "do", "else", "elseif", "end", "false", "for", "function", "goto", "if" },
  { "in", "local", "nil", "not", "or", "repeat", "return", "then", "true", "until", "while" }
)

---@type table<string, function> the variable of each name is its holder's one upvalue
local holders = {}

---@param candidates function[] one with no upvalue was made for a word that names no local
local function keep(candidates)
  for _, holder in ipairs(candidates) do
    local name = debug.getupvalue(holder, 1)
    if name then
      holders[name] = holder
    end
  end
end

---@param code string
---@return string[] # each word that could name a variable
local function names_in(code)
  local names = {}
  for _, word in code:gmatch(WORD) do
    names[word] = not scope.KEYWORDS[word] or nil
  end
  return validate.sorted_keys(names)
end

---@param code string whole statements
---@return string # a statement to follow them, which keeps the locals that they declare
local function keeper(code)
  if not code:find "%f[%w_]local%f[^%w_]" then
    return ""
  end
  local candidates = {}
  for index, name in ipairs(names_in(code)) do
    -- The assignment also stops the JIT compiler from taking the variable for a constant.
    candidates[index] = ("function(...) %s = ... end"):format(name)
  end
  return (" %s { %s }; "):format(KEEP, table.concat(candidates, ", "))
end

---Asks the compiler, so that strings, comments and inner blocks need no parser here.
---@param code string
---@return boolean # whether an outermost statement could start right after it
local function is_whole(code)
  return loadstring(code .. " do end") ~= nil and not loadstring(code .. " @")
end

---Keeps each local as soon as it is declared, so that a later error or `return` does not lose it.
---@param code string
---@return string
local function with_keepers(code)
  local pieces, first = {}, 1
  for position, word in code:gmatch(WORD) do
    ---@cast position -string, +integer
    local piece = code:sub(first, position - 1)
    if word ~= "and" and word ~= "or" and piece:sub(-1) ~= "." and is_whole(piece) then
      pieces[#pieces + 1], first = piece .. keeper(piece), position
    end
  end
  local rest = code:sub(first) .. "\n"
  return table.concat(pieces) .. rest .. (is_whole(rest) and keeper(rest) or "")
end

---@param code string which compiles
---@param chunk_name string
---@param inherited string[] the kept locals that it sees
---@return function? chunk
---@return string? problem
local function load_keeping(code, chunk_name, inherited)
  local declared = table.concat({ KEEP, unpack(inherited) }, ", ")
  local wrapped = ("local %s = ... return function(...) "):format(declared)
  local make, problem = loadstring(wrapped .. with_keepers(code) .. " end", chunk_name)
  if not make then
    return nil, problem
  end
  local chunk = make(keep)
  for index = 1, debug.getinfo(chunk, "u").nups do
    local holder = holders[debug.getupvalue(chunk, index)]
    if holder then
      debug.upvaluejoin(chunk, index, holder, 1)
    end
  end
  return chunk
end

---Compiles an entry, which sees the locals kept so far and adds its own.
---@param code string which compiles
---@param chunk_name string
---@return function? chunk
---@return string? problem
function scope.load_entry(code, chunk_name)
  local inherited = {}
  for _, name in ipairs(names_in(code)) do
    inherited[#inherited + 1] = holders[name] and name or nil -- a function's upvalues are limited
  end
  return load_keeping(code, chunk_name, inherited)
end

---Does what `loadstring` does, and leaves the script's outermost locals to later entries.
---@param code string
---@param chunk_name string
---@return function? chunk
---@return string? problem
function scope.load_script(code, chunk_name)
  local chunk, problem = loadstring(code, chunk_name)
  if not chunk or code:find "^\27" then -- bytecode has no names to keep
    return chunk, problem
  end
  local plain = code:gsub("^\239\187\191", ""):gsub("^#", "--")
  return load_keeping(plain, chunk_name, {})
end

---Hides a kept local from later entries. Functions that use it still have it.
---@param name string
function scope.forget(name)
  holders[name] = nil
end

---@return table<string, any> # the value of each global and kept local; false stands in for nil
function scope.variables()
  local variables = {}
  for name, value in next, _G do
    variables[name] = value
  end
  for name, holder in pairs(holders) do
    variables[name] = select(2, debug.getupvalue(holder, 1)) or false
  end
  return variables
end

return scope
