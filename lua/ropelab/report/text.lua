-- Users' text, made fit for each format, and the measuring and wrapping of plain text.
local printable = require "ropelab.base.printable"

local text = {}

text.line = printable.line

---@param value string
---@return integer # its characters, counting UTF-8 sequences once
function text.length(value)
  return #value - select(2, value:gsub("[\128-\191]", ""))
end

---@param value string
---@param width integer
---@return string # the spaces that fill the width
function text.padding(value, width)
  return (" "):rep(width - text.length(value))
end

---@param values string[]
---@return integer
function text.widest(values)
  local width = 0
  for _, value in ipairs(values) do
    width = math.max(width, text.length(value))
  end
  return width
end

---@param value string
---@param most integer
---@return string # one line of at most that many characters
function text.shorten(value, most)
  value = text.line(value)
  if text.length(value) <= most then
    return value
  end
  local after = 1
  for _ = 1, most - 3 do
    after = value:match("^.[\128-\191]*()", after)
  end
  return value:sub(1, after - 1) .. "..."
end

local ENTITIES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;" }

---@param value string
---@param most? integer characters to keep; default 400
---@return string # for the content of an HTML or SVG element, or an attribute in double quotes
function text.markup(value, most)
  return (text.shorten(value, most or 400):gsub('[&<>"]', ENTITIES))
end

---@param value string
---@return string # for a Markdown heading, cell or list item
function text.markdown(value)
  local escaped = text.line(value):gsub("[\\`*_%[%]|#~$!]", "\\%0"):gsub("[&<>]", ENTITIES)
  return (escaped:gsub("(%w)\\_(%w)", "%1_%2")) -- within a word it is no markup
end

---Appends a paragraph, broken between words, with its later lines indented.
---@param out string[]
---@param paragraph string
---@param width integer
function text.wrap(out, paragraph, width)
  local line = nil
  for word in text.line(paragraph):gmatch "%S+" do
    if line and text.length(line) + 1 + text.length(word) > width then
      out[#out + 1], line = line, " "
    end
    line = line and line .. " " .. word or word
  end
  out[#out + 1] = line
end

---@return integer # the variable `COLUMNS`, else 80
function text.default_width()
  return tonumber((os.getenv "COLUMNS" or ""):match "^[1-9]%d*$") or 80
end

return text
