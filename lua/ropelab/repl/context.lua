-- Where the end of an unfinished entry stands: in which brackets, and whether in a string.
local scope = require "ropelab.repl.scope"

---@class ropelab.Bracket an open bracket, or a block that awaits its `end`
---@field opener string
---@field outer? ropelab.Bracket
---@field callee? string the code before it, if it holds a call's arguments
---@field index integer of the item under way, from 1
---@field words string[] that item's tokens so far
---@field keys table<string, true> those that a table has been given

---@class ropelab.Context
---@field bracket ropelab.Bracket the innermost
---@field in_text? boolean it is within a string or a comment
---@field quote? string that of the string, unless it is a long one
---@field contents? string of that string so far, as typed
---@field callee? string the code before that string, if it is a call's only argument

local OPENERS = { ["("] = true, ["{"] = true, ["["] = true, ["function"] = true }
OPENERS["do"], OPENERS["if"], OPENERS["repeat"] = true, true, true
local CLOSERS = { [")"] = true, ["}"] = true, ["]"] = true, ["end"] = true, ["until"] = true }

---@param code string
---@param first integer where a token starts
---@return integer? # where it ends; nil for a string or a comment that does not
local function token_end(code, first)
  local level = code:match("^%[(=*)%[", first) or code:match("^%-%-%[(=*)%[", first)
  local quote = code:match("^[\"']", first)
  if level then
    return (select(2, code:find("]" .. level .. "]", first, true)))
  elseif code:find("^%-%-", first) then
    return (code:find("\n", first, true))
  elseif quote then
    local at = code:find("[\\" .. quote .. "]", first + 1)
    while at and code:sub(at, at) ~= quote do
      at = code:find("[\\" .. quote .. "]", at + 2)
    end
    return at
  end
  return select(2, code:find("^[%w_]+", first)) or select(2, code:find("^[=~<>]=", first)) or first
end

---@param words string[]
---@return string? # the path that they end with, such as `rope:forward`
local function callee_of(words)
  local first = #words
  if first == 0 or not words[first]:find "^[%a_]" or scope.KEYWORDS[words[first]] then
    return nil
  end
  while first > 1 and (words[first - 1]:find "^[.:]$" or words[first]:find "^[.:[]") do
    first = first - 1
  end
  return table.concat(words, "", first)
end

---@param opener string
---@param outer? ropelab.Bracket
---@return ropelab.Bracket
local function open(opener, outer)
  local callee = outer and callee_of(outer.words)
  return { opener = opener, outer = outer, callee = callee, index = 1, words = {}, keys = {} }
end

---@param bracket ropelab.Bracket
---@param token string
---@return ropelab.Bracket # the innermost after it
local function advance(bracket, token)
  if OPENERS[token] then
    return open(token, bracket)
  elseif CLOSERS[token] and bracket.outer then
    table.insert(bracket.outer.words, bracket.opener .. table.concat(bracket.words) .. token)
    return bracket.outer
  elseif token == "," or token == ";" then
    bracket.index, bracket.words = bracket.index + 1, {}
  elseif not token:find "^%-%-" then
    if token == "=" and #bracket.words == 1 then
      bracket.keys[bracket.words[1]] = true
    end
    table.insert(bracket.words, token)
  end
  return bracket
end

---@param code string
---@return ropelab.Context
local function context(code)
  local bracket, first = open "", code:find "%S"
  while first do
    local last = token_end(code, first)
    if not last then
      local quote, contents = code:match("^([\"'])(.*)", first)
      local callee = callee_of(bracket.words)
      return {
        bracket = bracket,
        in_text = true,
        quote = quote,
        contents = contents,
        callee = callee,
      }
    end
    bracket, first = advance(bracket, code:sub(first, last)), code:find("%S", last + 1)
  end
  return { bracket = bracket }
end

return context
