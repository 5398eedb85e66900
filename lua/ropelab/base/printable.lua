-- Users' text with nothing in it that a terminal would obey, or that XML forbids.
local utf8 = require "ropelab.base.utf8"

local printable = {}

---@param value string
---@param controls string a pattern for the ASCII controls that must go
---@return string
local function clean(value, controls)
  if not value:find "[^ -~]" then
    return value
  end
  -- U+0080 to U+009F are controls too, and U+FFFE and U+FFFF are no characters.
  local plain = utf8.mend(value):gsub("\194[\128-\159]", "\1"):gsub("\239\191[\190\191]", "\1")
  return (plain:gsub(controls, " "))
end

---@param value string
---@return string # valid UTF-8, with spaces for line breaks and other control characters
function printable.line(value)
  return clean(value, "[%z\1-\31\127]+")
end

---@param value string
---@return string # likewise, but with its tabs and line feeds
function printable.lines(value)
  return clean(value, "[%z\1-\8\11-\31\127]+")
end

return printable
