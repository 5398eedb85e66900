-- What several commands have in common.
local file = require "ropelab.results.file"
local status = require "ropelab.base.status"

local command = {}

---Calls a function whose errors are about the user's input, and so need no traceback.
---@generic T
---@param name string the command's
---@param body fun(...): T
---@param ... any
---@return T
function command.attempt(name, body, ...)
  local ok, result = pcall(body, ...)
  if not ok then
    status.stop(status.FAILED, "%s: %s", name, tostring(result))
  end
  return result
end

---@param name string
---@param path string
---@return ropelab.ResultsFile
function command.read(name, path)
  return command.attempt(name, file.read, path)
end

---@param name string
---@param parser table from argparse
---@param args string[]
---@return table
function command.parse(name, parser, args)
  local ok, options = parser:add_help(false):pparse(args)
  if not ok then
    status.stop(status.USAGE, "%s: %s\n%s", name, options, parser:get_usage())
  end
  return options
end

---@param name string
---@param document string
function command.print(name, document)
  local written, problem = io.stdout:write(document, "\n")
  if written then
    written, problem = io.stdout:flush()
  end
  if not written then
    status.stop(status.FAILED, "%s: cannot write to standard output: %s", name, problem)
  end
end

return command
