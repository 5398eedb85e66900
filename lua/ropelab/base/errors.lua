-- Errors and warnings, as the user sees them.
local printable = require "ropelab.base.printable"

local errors = {}

-- The host gives every embedded module a chunk name that starts with this.
local LIBRARY_SOURCE = "@[ropelab]/"

---@param source string a chunk's name
---@return boolean
function errors.is_library(source)
  return source:sub(1, #LIBRARY_SOURCE) == LIBRARY_SOURCE
end

---The stack level, seen from the caller, of the nearest frame that the user wrote; else 0.
---@return integer
local function user_level()
  for level = 3, math.huge do
    local frame = debug.getinfo(level, "S")
    if not frame then
      break
    end
    if frame.what ~= "C" and not errors.is_library(frame.source) then
      return level - 1
    end
  end
  return 0
end

---Raises an error at the user's line, however deep in the library the cause was found.
---@param template string a format for the remaining arguments
---@param ... any
function errors.raise(template, ...)
  error(template:format(...), user_level())
end

---Writes a message and a line break to standard error, without what a terminal would obey.
---@param template string a format for the remaining arguments
---@param ... any
function errors.tell(template, ...)
  io.stderr:write(printable.lines(template:format(...)), "\n")
end

---Writes a warning to standard error.
---@param template string a format for the remaining arguments
---@param ... any
function errors.warn(template, ...)
  errors.tell("warning: " .. template, ...)
end

return errors
