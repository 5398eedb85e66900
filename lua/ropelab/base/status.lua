-- Exit statuses, and leaving a command early with one.
local status = { OK = 0, FAILED = 1, USAGE = 2, INTERRUPTED = 130 }

---@class ropelab.Stop
---@field status integer
---@field message string
local Stop = {}

---Abandons the command. The message is shown without a traceback.
---@param code integer the exit status
---@param template string a format for the remaining arguments
---@param ... any
function status.stop(code, template, ...)
  error(setmetatable({ status = code, message = template:format(...) }, Stop))
end

---Makes a check of the command line, whose failure is then one of usage.
---@param check function
---@param ... any its arguments
function status.require_usage(check, ...)
  local ok, problem = pcall(check, ...)
  if not ok then
    status.stop(status.USAGE, "%s", problem)
  end
end

---Whether an error value came from `status.stop`.
---@param value any
---@return boolean
function status.is_stop(value)
  return getmetatable(value) == Stop
end

return status
