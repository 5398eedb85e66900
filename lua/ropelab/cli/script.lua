-- Runs the user's Lua: a file, standard input or `-e`.
local commands = require "ropelab.cli.commands"
local host = require "ropelab.host"
local paths = require "ropelab.cli.paths"
local status = require "ropelab.cli.status"
local validate = require "ropelab.validate"

local script = {}

---@param chunk? function
---@param problem? string
---@return function
local function compiled(chunk, problem)
  if not chunk then
    status.stop(status.FAILED, "%s", problem)
  end
  return chunk --[[@as function]]
end

---@param path string
local function check_readable(path)
  local file, problem = io.open(path)
  if not file and not path:find "[./]" then
    local names = {}
    for _, command in ipairs(commands) do
      names[command.name] = true
    end
    status.stop(status.USAGE, 'no command or script "%s"; %s', path, validate.suggest(path, names))
  elseif not file then
    status.stop(status.USAGE, "cannot open %s", problem)
  else
    file:close()
  end
  if host.real_path(path .. "/") then
    status.stop(status.USAGE, "%s is a folder, not a script", path)
  end
end

---Lets `require` find modules in a folder, ahead of the rest of the path.
---@param folder string
function script.search_first(folder)
  package.path = ("%s/?.lua;%s/?/init.lua;%s"):format(folder, folder, package.path)
end

---@param code string
function script.run_code(code)
  _G.rl = require "ropelab"
  _G.arg = { [-1] = paths.executable }
  compiled(loadstring(code, "=(command line)"))()
end

---@param path string or "-" for standard input
---@param args string[]
function script.run_file(path, args)
  if path ~= "-" then
    check_readable(path)
    script.search_first((host.real_path(path) or path):match "^(.*)/" or ".")
  end
  _G.arg = { [-1] = paths.executable, [0] = path, unpack(args) }
  compiled(loadfile(path ~= "-" and path or nil))(unpack(args))
end

return script
