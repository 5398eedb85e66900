-- Sweeps that wait for the script to end, so that all of them make one document on standard output.
local errors = require "ropelab.base.errors"
local status = require "ropelab.base.status"

local deferred = {}

---@type { format?: ropelab.ReportFormat, sweeps: ropelab.Results[], seen: table }
local waiting = { sweeps = {}, seen = {} }

---Prints what waits. The host calls this: a finaliser cannot, as compiled Lua may hang in one.
---@return boolean # false if it could not be rendered
function deferred.release()
  local sweeps = waiting.sweeps
  waiting.sweeps, waiting.seen = {}, {}
  if #sweeps == 0 then
    return true
  end
  local ok, document = pcall(waiting.format.render, sweeps, {})
  if ok then
    io.stdout:write(document, "\n")
    io.stdout:flush()
  else
    errors.warn("the results could not be printed: %s", tostring(document))
  end
  return ok
end

---@param is_crash fun(): boolean
local function release_on_os_exit(is_crash)
  local exit = os.exit
  rawset(os, "exit", function(code, ...)
    if code == status.INTERRUPTED or not is_crash() then
      deferred.release()
    end
    return exit(code, ...)
  end)
end

---@param format ropelab.ReportFormat the same at every call
---@param results ropelab.Results
---@param is_crash fun(): boolean whether an exit now leaves the printing to a restarted script
function deferred.add(format, results, is_crash)
  if not waiting.format then
    release_on_os_exit(is_crash)
  end
  if waiting.seen[results] then
    return
  end
  waiting.format, waiting.seen[results] = format, true
  table.insert(waiting.sweeps, results)
end

return deferred
