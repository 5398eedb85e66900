-- Where the REPL's lines come from: the line editor on a terminal, else plain standard input.
local complete = require "ropelab.repl.complete"
local errors = require "ropelab.base.errors"
local host = require "ropelab.host"

local input = {}

-- It takes the entries that no file holds across a restart. Linux limits a variable to 128 KB.
local CARRIER, MOST_CARRIED_BYTES = "ROPELAB_UNSAVED_HISTORY", 100000

local unsaved = ""

---@class ropelab.EntrySource
---@field read fun(earlier?: string): string|false|nil the line after an entry's earlier ones; nil
---at the end of input; false when Ctrl-C abandons the entry
---@field remember fun(entry: string) adds a whole entry to the history

---@return string? # nil when no history is to be kept
local function history_path()
  local home = os.getenv "HOME"
  local path = os.getenv "ROPELAB_HISTORY" or home and home .. "/.ropelab_history"
  return path ~= "" and path or nil
end

---@return ropelab.EntrySource
function input.from_terminal()
  local history = history_path()
  if history then
    host.load_history(history)
  end
  unsaved = os.getenv(CARRIER) or ""
  host.set_variable(CARRIER, nil)
  for line in unsaved:gmatch "[^\n]+" do
    host.add_history((line:gsub("\\.", { ["\\n"] = "\n", ["\\\\"] = "\\" })))
  end
  return {
    read = function(earlier)
      host.forget_interrupt()
      local line = host.edit_line(earlier and ">> " or "> ", function(typed)
        return complete(earlier and earlier .. "\n" .. typed or typed)
      end)
      if not line then
        print()
      end
      return line
    end,
    remember = function(entry)
      host.add_history(entry)
      -- At once, since a kernel may take the process down.
      if history and not host.save_history(history) then
        errors.warn("cannot save the history in %s", history)
        history = nil
      end
      local line = entry:gsub("[\\\n]", { ["\n"] = "\\n", ["\\"] = "\\\\" })
      unsaved = history and "" or unsaved .. "\n" .. line
    end,
  }
end

---@return ropelab.EntrySource
function input.from_stream()
  io.stdin:setvbuf "no" -- a restart must find the rest still unread
  return {
    read = function()
      return io.stdin:read "*l"
    end,
    remember = function() end,
  }
end

---Leaves the history for the program that is about to replace this one.
function input.hand_over()
  host.set_variable(CARRIER, unsaved:sub(-MOST_CARRIED_BYTES):match "\n.*")
end

return input
