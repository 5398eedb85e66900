-- Reads the command line. Host options may stand anywhere before `--`; the first other word names
-- a command or a script, and the rest belong to it.
local argparse = require "argparse"
local columns = require "ropelab.report.columns"
local commands = require "ropelab.cli.commands"
local flags = require "ropelab.cli.flags"
local status = require "ropelab.base.status"
local tables = require "ropelab.base.tables"

local arguments = {}

---@class ropelab.Request
---@field options table each flag's values as a list, `e` likewise, and the other switches
---@field command? ropelab.Command
---@field script? string
---@field args string[] for the command or the script

---@return string
local function usage()
  local forms = {
    { "", "start the REPL" },
    { "FILE.lua [ARGS]", "run a script; - reads standard input" },
    { "-e CODE", "run Lua code" },
  }
  for _, command in ipairs(commands) do
    forms[#forms + 1] = { command.name .. " " .. command.usage, command.summary }
  end
  for _, form in ipairs(forms) do
    form[1] = "ropelab " .. form[1]
  end
  return "Usage:\n" .. columns(forms, "   ")
end

---@return table
local function new_parser()
  local parser = argparse("ropelab"):add_help(false):usage(usage()):help_max_width(80)
  parser:epilog "Options may follow the script's name. Everything after -- goes to the script."
  for _, flag in ipairs(flags) do
    local option = parser:option("--" .. flag.name, flag.help):target(flag.name):count "*"
    if flag.value then
      option:argname(flag.value)
    else
      option:args(0):init({}):action(function(options)
        table.insert(options[flag.name], "")
      end)
    end
  end
  parser:option("-e", "Run CODE, with `rl` loaded. May be repeated."):argname("CODE"):count "*"
  parser:flag("-i --interactive", "Start the REPL after the script or -e, even if it fails.")
  parser:flag("-h --help", "Show this help.")
  parser:flag("--version", "Show the version.")
  return parser
end

---Whether a word is for the host, given what the words before it have named.
---@param word string
---@param request ropelab.Request
---@return boolean
local function is_host_option(word, request)
  if not (request.command or request.script) then
    return word:find "^%-." ~= nil
  elseif word == "-i" or word == "--interactive" then
    return not request.command
  elseif word == "-h" then
    return request.command ~= nil and not request.command.own_help
  elseif word == "--help" or word == "--version" then
    return not (request.command and request.command.own_help)
  end
  return tables.named(flags, word:match "^%-%-([^=]+)") ~= nil
end

---@param words string[]
---@return ropelab.Request
function arguments.parse(words)
  local request, host_words = { args = {}, options = {} }, {}
  local index, literal = 1, false
  while words[index] do
    local word = words[index]
    if word == "--" and not literal then
      literal = true
    elseif not literal and is_host_option(word, request) then
      local flag = tables.named(flags, word:match "^%-%-(.+)")
      if word == "-e" or flag and flag.value then
        index = index + 1
        if not words[index] then
          status.stop(status.USAGE, "%s needs a value", word)
        end
        -- Joined to its option, a value may start with a dash, as a Lua comment does.
        word = word == "-e" and "-e " .. words[index] or word .. "=" .. words[index]
      end
      host_words[#host_words + 1] = word
    elseif request.command or request.script then
      table.insert(request.args, word)
    else
      request.command = tables.named(commands, word)
      request.script = not request.command and word or nil
    end
    index = index + 1
  end

  local ok, options = new_parser():pparse(host_words)
  if not ok then
    status.stop(status.USAGE, "%s\nTry `ropelab --help`.", options)
  elseif request.command and options.e[1] then
    status.stop(status.USAGE, "-e cannot be combined with %s", request.command.name)
  elseif request.command and options.interactive then
    status.stop(status.USAGE, "-i cannot be combined with %s", request.command.name)
  end
  request.options = options
  return request
end

---@param request ropelab.Request
---@return string[] # a command line for the REPL alone, with the same device and format
function arguments.for_restart(request)
  local words = {}
  for _, flag in ipairs(flags) do
    for _, value in ipairs(flag.for_sweeps and {} or request.options[flag.name]) do
      words[#words + 1] = "--" .. flag.name .. (flag.value and "=" .. value or "")
    end
  end
  return words
end

---@return string
function arguments.help()
  return new_parser():get_help()
end

return arguments
