-- What the Tab key does.
local context_of = require "ropelab.repl.context"
local expected = require "ropelab.repl.expected"
local host = require "ropelab.host"
local members = require "ropelab.repl.members"
local scope = require "ropelab.repl.scope"
local text = require "ropelab.report.text"
local utf8 = require "ropelab.base.utf8"
local validate = require "ropelab.base.validate"

local INDENT = "  "
local MOST_LISTED = 200

---@param before string the line up to the word being typed
---@return table<string, any>
local function offered_after(before)
  local owner, separator = before:match "^(.*[^.])([.:])$"
  if not owner then
    return validate.set(scope.KEYWORDS, validate.sorted_keys(members.public(scope.variables())))
  end
  local offered = members.public(members.resolve(owner))
  for name, member in pairs(offered) do
    if separator == ":" and type(member) ~= "function" then
      offered[name] = nil
    end
  end
  return offered
end

---@param names string[]
---@return string
local function in_columns(names)
  local shown = table.move(names, 1, math.min(#names, MOST_LISTED), 1, {})
  shown[#shown + 1] = #names > #shown and ("(%d more)"):format(#names - #shown) or nil
  local width, cells = text.widest(shown) + 2, {}
  local across = math.max(1, math.floor(text.default_width() / width))
  for index, name in ipairs(shown) do
    local ends_row = index % across == 0 or index == #shown
    cells[index] = name .. (ends_row and "\n" or text.padding(name, width))
  end
  return table.concat(cells)
end

---@param offered table<string, any>
---@param stem string
---@return string[] # those that start with the stem, in order
local function matching(offered, stem)
  local names = {}
  for _, name in ipairs(validate.sorted_keys(offered)) do
    names[#names + 1] = name:sub(1, #stem) == stem and name or nil
  end
  return names
end

---@param names string[] in order
---@param stem string
---@return string addition
---@return string? listing
local function extend(names, stem)
  local shared, last = names[1] or stem, names[#names] or stem
  while last:sub(1, #shared) ~= shared or last:find("^[\128-\191]", #shared + 1) do
    shared = shared:sub(1, -2) -- and never half a character
  end
  return shared:sub(#stem + 1), #shared <= #stem and #names > 1 and in_columns(names) or nil
end

---@param name string
---@param quote string
---@return string # as it is written between those quotes, in characters that are safe to show
local function escaped(name, quote)
  local is_plain = utf8.mend(name) == name and text.line(name) == name
  return (
    name:gsub("[\\" .. quote .. "]", "\\%0"):gsub("[%c\128-\255]", function(byte)
      return not is_plain and ("\\%03d"):format(byte:byte()) or nil
    end)
  )
end

---@param context ropelab.Context within a short string
---@return string[] names the values that its type lists, or else files
---@return string stem
local function offered_in_string(context)
  local contents, quote = assert(context.contents), assert(context.quote)
  local choices = expected.choices(context)
  if next(choices) then
    return matching(choices, contents), contents
  end
  local typed, stem = contents:match "^(.-)([^/]*)$"
  local literal, files = loadstring("return " .. quote .. typed .. quote), {}
  for _, name in ipairs(literal and host.list_folder(typed == "" and "." or literal()) or {}) do
    local is_hidden = name == "./" or name:find "^%." and not stem:find "^%."
    files[escaped(name, quote)] = not is_hidden or nil
  end
  return matching(files, stem), stem
end

---@param entry string up to the cursor, with its earlier lines
---@return string addition what all the candidates go on with
---@return string? listing the candidates, when they have nothing more in common
local function complete(entry)
  local line = entry:sub(#(entry:match "^.*\n" or "") + 1)
  local context, is_in_word = context_of(entry), line:find "[%w_.:]$"
  -- Pasted code may be laid out with tabs, so after a space Tab never inserts a name.
  local blank = is_in_word and "" or INDENT
  if context.quote then
    local names, stem = offered_in_string(context)
    if names[1] then
      return extend(names, stem)
    end
    return line:find "%s$" and INDENT or ""
  elseif context.in_text or not line:find "%S" then
    return blank
  end
  local before, stem = line:match "^(.-)([%w_]*)$"
  local keys = matching(expected.keys(context_of(entry:sub(1, #entry - #stem))), stem)
  if keys[1] and not is_in_word then
    return "", in_columns(keys)
  elseif not is_in_word then
    return blank
  end
  return extend(keys[1] and keys or matching(offered_after(before), stem), stem)
end

return complete
