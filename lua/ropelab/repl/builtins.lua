-- The globals that only the REPL has: `help`, `exit` and `restart`.
local errors = require "ropelab.base.errors"
local deferred = require "ropelab.report.deferred"
local help = require "ropelab.repl.help"
local host = require "ropelab.host"
local input = require "ropelab.repl.input"
local validate = require "ropelab.base.validate"

local builtins = {}

---@class ropelab.ReplState
---@field restart_args string[] the command line of a restart
---@field leaving? boolean `exit` has been called
---@field status? integer what it was given

---Defines a function that explains itself when typed bare, unless a script has taken the name.
---@param name string
---@param hint string
---@param action function
local function define(name, hint, action)
  local metatable = {
    __call = function(_, ...)
      action(...)
    end,
    __tostring = function()
      return hint
    end,
  }
  if rawget(_G, name) == nil then
    rawset(_G, name, setmetatable({}, metatable))
  end
end

---@param state ropelab.ReplState
function builtins.install(state)
  define("help", "Type help() for an overview, or help(rl.bench) for one thing.", function(...)
    print(help(...))
  end)
  define("exit", "Type exit() or press Ctrl-D to leave.", function(status)
    state.status = status ~= nil and validate.integer("exit", "status", status, 0, 255) or nil
    state.leaving = true
    error("exit", 0)
  end)
  define("restart", "Type restart() for a new process: the history stays, variables go.", function()
    deferred.release()
    input.hand_over()
    local problem = host.restart(state.restart_args, host.executable)
    errors.raise("restart: cannot run %s: %s", host.executable, problem)
  end)
end

return builtins
