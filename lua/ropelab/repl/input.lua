-- Where the REPL's lines come from: the line editor on a terminal, else plain standard input.
local complete = require "ropelab.repl.complete"
local errors = require "ropelab.base.errors"
local host = require "ropelab.host"

local input = {}

-- It takes the lines that no file holds across a restart. Linux limits a variable to 128 KB.
local CARRIER, MOST_CARRIED_BYTES = "ROPELAB_UNSAVED_HISTORY", 100000

local unsaved = ""

---Gives a line; nil at the end of input; false when Ctrl-C abandons the entry.
---@alias ropelab.LineReader fun(prompt: string): string|false|nil

---@return string? # nil when no history is to be kept
local function history_path()
  local home = os.getenv "HOME"
  local path = os.getenv "ROPELAB_HISTORY" or home and home .. "/.ropelab_history"
  return path ~= "" and path or nil
end

---@return ropelab.LineReader
function input.from_terminal()
  local history = history_path()
  if history then
    host.load_history(history)
  end
  unsaved = os.getenv(CARRIER) or ""
  host.set_variable(CARRIER, nil)
  for line in unsaved:gmatch "[^\n]+" do
    host.add_history(line)
  end
  return function(prompt)
    host.forget_interrupt()
    local line = host.edit_line(prompt, complete)
    if not line then
      print()
    elseif line:find "%S" then
      host.add_history(line)
      -- At once, since a kernel may take the process down.
      if history and not host.save_history(history) then
        errors.warn("cannot save the history in %s", history)
        history = nil
      end
      unsaved = history and "" or unsaved .. "\n" .. line
    end
    return line
  end
end

---@return ropelab.LineReader
function input.from_stream()
  io.stdin:setvbuf "no" -- a restart must find the rest still unread
  return function()
    return io.stdin:read "*l"
  end
end

---Leaves the history for the program that is about to replace this one.
function input.hand_over()
  host.set_variable(CARRIER, unsaved:sub(-MOST_CARRIED_BYTES):match "\n.*")
end

return input
