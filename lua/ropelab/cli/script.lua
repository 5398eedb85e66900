-- Runs the user's Lua: a file, standard input or `-e`.
local commands = require "ropelab.cli.commands"
local host = require "ropelab.host"
local paths = require "ropelab.base.paths"
local status = require "ropelab.base.status"
local validate = require "ropelab.base.validate"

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
---@return file*
local function open(path)
  local file, problem = io.open(path, "rb")
  if not file and not path:find "[./]" then
    local names = {}
    for _, command in ipairs(commands) do
      names[command.name] = true
    end
    status.stop(status.USAGE, 'no command or script "%s"; %s', path, validate.suggest(path, names))
  elseif not file then
    status.stop(status.USAGE, "cannot open %s", problem)
  elseif host.real_path(path .. "/") then
    status.stop(status.USAGE, "%s is a folder, not a script", path)
  end
  return file --[[@as file*]]
end

---@alias ropelab.Compiler fun(code: string, chunk_name: string): function?, string?

---@param code string
---@param compile ropelab.Compiler
function script.run_code(code, compile)
  _G.rl = require "ropelab"
  _G.arg = { [-1] = paths.executable }
  compiled(compile(code, "=(command line)"))()
end

---Reads a script once, so that a restart runs the same text whatever has become of its file.
---@param path string or "-" for standard input
---@return string
function script.read(path)
  local file = path == "-" and io.stdin or open(path)
  local text, problem = file:read "*a"
  if not text then
    status.stop(status.USAGE, "cannot read %s: %s", path, problem)
  elseif path ~= "-" then
    file:close()
  end
  return text
end

---@param path string or "-" for standard input
---@param text string
---@param args string[]
---@param compile ropelab.Compiler
function script.run_file(path, text, args, compile)
  if path ~= "-" then
    paths.search_first((host.real_path(path) or path):match "^(.*)/" or ".")
  end
  _G.arg = { [-1] = paths.executable, [0] = path, unpack(args) }
  compiled(compile(text, path == "-" and "=stdin" or "@" .. path))(unpack(args))
end

return script
