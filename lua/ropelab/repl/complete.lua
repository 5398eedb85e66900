-- What the Tab key does.
local members = require "ropelab.repl.members"
local scope = require "ropelab.repl.scope"
local text = require "ropelab.report.text"
local validate = require "ropelab.base.validate"

local INDENT = "  "

---@param line string
---@return boolean # whether it ends within a string or a comment
local function ends_in_text(line)
  local first, _, opener = line:find "([\"'%[%-])"
  if not first then
    return false
  end
  local closer = opener
  if opener == "-" or opener == "[" then
    local level = line:match("^%[(=*)%[", first)
    closer = level and "]" .. level .. "]" or line:find("^%-%-", first) and "\n" or ""
  end
  local _, last = line:find(closer, first + 1, true)
  return not last or ends_in_text(line:sub(last + 1))
end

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
  local width, cells = text.widest(names) + 2, {}
  local across = math.max(1, math.floor(text.default_width() / width))
  for index, name in ipairs(names) do
    local ends_row = index % across == 0 or index == #names
    cells[index] = name .. (ends_row and "\n" or text.padding(name, width))
  end
  return table.concat(cells)
end

---@param line string up to the cursor
---@return string addition what all the candidates go on with
---@return string? listing the candidates, when they have nothing more in common
local function complete(line)
  if not line:find "[%w_.:]$" then
    return INDENT -- pasted code may be laid out with tabs
  elseif ends_in_text((line:gsub("\\.", ""))) then
    return ""
  end
  local before, stem = line:match "^(.-)([%w_]*)$"
  local names = {}
  for _, name in ipairs(validate.sorted_keys(offered_after(before))) do
    names[#names + 1] = name:sub(1, #stem) == stem and name or nil
  end
  local shared = names[1] or stem
  while #names > 1 and names[#names]:sub(1, #shared) ~= shared do
    shared = shared:sub(1, -2)
  end
  return shared:sub(#stem + 1), shared == stem and #names > 1 and in_columns(names) or nil
end

return complete
