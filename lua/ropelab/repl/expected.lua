-- What the annotations allow at a place in a call: a table's keys, or a string's choices.
local annotations = require "ropelab.repl.annotations"
local members = require "ropelab.repl.members"

local expected = {}

---@param kind string
---@return string # with aliases spelled out
local function spelled(kind)
  return (
    kind:gsub("ropelab%.([%w_]+)", function(name)
      return (annotations.types()[name] or {}).alias
    end)
  )
end

---@param kind string
---@return table<string, string> # the type of each field that a table of this type may have
local function fields_of(kind)
  local fields = {}
  kind = spelled(kind):gsub("fun%b().*", ""):gsub("%b<>", "")
  local named = kind:gsub("%b{}", function(inline)
    for name, inner in inline:gmatch "([%a_][%w_]*)%??: ([^,}]*)" do
      fields[name] = inner
    end
    return ""
  end)
  for class, suffix in named:gmatch "ropelab%.([%w_]+)(%[?)" do
    -- A tensor may stand where a list does, but is never written out by its fields.
    local is_plain = suffix == "" and class ~= "Tensor"
    for _, field in ipairs(is_plain and annotations.fields(class) or {}) do
      fields[field.name:match "[%w_]+"] = field.type
    end
  end
  return fields
end

---@param callee string
---@param index integer
---@return string
local function parameter_type(callee, index)
  local owner, method = callee:match "^(.*):([%w_]+)$"
  local subject = members.resolve(owner and owner .. "." .. method or callee)
  if type(subject) ~= "function" then
    return ""
  end
  local notes = annotations.of_function(subject)
  local hides_self = (notes.name or ""):find ":" ~= nil
  local param = notes.params[index + (owner and 1 or 0) - (hides_self and 1 or 0)]
  return param and param.type or ""
end

---@param bracket ropelab.Bracket
---@param callee? string what the value follows, as a call's only argument
---@return string # the type of a value that starts at the bracket's end; empty if unknown
local function type_at(bracket, callee)
  local words = bracket.words
  if callee then
    return parameter_type(callee, 1)
  elseif bracket.opener == "(" and bracket.callee and #words == 0 then
    return parameter_type(bracket.callee, bracket.index)
  elseif bracket.opener == "{" and #words == 2 and words[2] == "=" then
    return fields_of(type_at(bracket.outer, bracket.callee))[words[1]] or ""
  end
  return ""
end

---@param context ropelab.Context
---@return table<string, any> # the keys that may start here, less those already given
function expected.keys(context)
  local bracket = context.bracket
  if bracket.opener ~= "{" or #bracket.words > 0 then
    return {}
  end
  local keys = fields_of(type_at(bracket.outer, bracket.callee))
  for key in pairs(bracket.keys) do
    keys[key] = nil
  end
  return keys
end

---@param context ropelab.Context within a string
---@return table<string, true> # the values that its type lists
function expected.choices(context)
  local choices = {}
  for choice in spelled(type_at(context.bracket, context.callee)):gmatch '"(.-)"' do
    choices[choice] = true
  end
  return choices
end

return expected
