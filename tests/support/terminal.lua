-- A running ropelab on a pseudo-terminal, for specs that type at it and press Ctrl-C.
local support = require "support"
local system = require "system"

local PATIENCE_S = 30
local QUIT_KEY = "\28"

local Session = {}
Session.__index = Session

function Session:screen()
  return (support.read(self.folder .. "/screen"):gsub("\r", ""))
end

function Session:type(keys)
  assert(self.keyboard:write(keys))
  assert(self.keyboard:flush())
end

local function wait_until(session, what, condition)
  local deadline = system.monotime() + PATIENCE_S
  while not condition() do
    assert(system.monotime() < deadline, ("no %s in:\n%s"):format(what, session:screen()))
    system.sleep(0.01)
  end
end

-- Waits for the text to appear after whatever was last waited for.
function Session:expect(text)
  wait_until(self, ("%q"):format(text), function()
    local _, last = self:screen():find(text, self.seen + 1, true)
    self.seen = last or self.seen
    return last
  end)
end

-- Waits for the program to end, and gives its exit status.
function Session:status()
  local status
  wait_until(self, "exit", function()
    status = tonumber(support.read(self.folder .. "/status"))
    return status
  end)
  return status
end

local terminal = {}

-- Whether this machine has pseudo-terminals, and the `script` program that opens one.
terminal.available = support.execute({ "script", "-qec", "true", "/dev/null" }).status == 0

-- Starts ropelab with a list of arguments and calls `body` with the session. `history` is the path
-- of the REPL's history file.
function terminal.run(args, body, history)
  support.with_folder({ screen = "", status = "" }, function(folder)
    local words = { "exec", support.quote(support.binary) }
    for _, word in ipairs(args) do
      words[#words + 1] = support.quote(word)
    end
    local shell = support.LEAVE_SANITIZER
      .. "cd %s; ROPELAB_HISTORY=%s SHELL=/bin/sh TERM=xterm timeout --foreground %d "
      .. "script -qec %s /dev/null >screen 2>&1; echo $? >status"
    local command = shell:format(
      support.quote(folder),
      support.quote(history or ""),
      2 * PATIENCE_S,
      support.quote(table.concat(words, " "))
    )
    local keyboard = assert(io.popen(command, "w"))
    local session = setmetatable({ folder = folder, keyboard = keyboard, seen = 0 }, Session)
    local ok, problem = pcall(body, session)
    if support.read(folder .. "/status") == "" then
      session:type(QUIT_KEY)
    end
    keyboard:close()
    if not ok then
      error(problem, 0)
    end
  end)
end

return terminal
