-- Where the REPL's lines come from: the line editor on a terminal, else plain standard input.
local host = require "ropelab.host"

local input = {}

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
  return function(prompt)
    host.on_interrupt(function() end)
    local line = host.edit_line(prompt)
    if not line then
      print()
    elseif line:find "%S" then
      host.add_history(line)
      if history then
        host.save_history(history) -- at once, since a kernel may take the process down
      end
    end
    return line
  end
end

---@return ropelab.LineReader
function input.from_stream()
  return function()
    return io.stdin:read "*l"
  end
end

return input
