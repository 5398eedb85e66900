-- Sweeps that wait for the script to end, so that all of them make one document on standard output.
local errors = require "ropelab.errors"

local held = {}

---@type { format?: ropelab.Format, sweeps: ropelab.Results[], guard?: userdata }
local waiting = { sweeps = {} }

local function release()
  local sweeps = waiting.sweeps
  waiting.sweeps = {}
  if #sweeps > 0 then
    local ok, document = pcall(waiting.format.render, sweeps, {})
    if ok then
      io.stdout:write(document, "\n")
      io.stdout:flush()
    else
      errors.warn("the results could not be printed: %s", tostring(document))
    end
  end
end

-- Lua has no exit hook. Closing the state runs finalisers, after an error too; `os.exit` runs none.
local function release_at_exit()
  waiting.guard = newproxy(true)
  getmetatable(waiting.guard).__gc = release
  local exit = os.exit
  rawset(os, "exit", function(...)
    release()
    return exit(...)
  end)
end

---@param format ropelab.Format the same at every call
---@param results ropelab.Results
function held.add(format, results)
  if not waiting.guard then
    release_at_exit()
  end
  for _, other in ipairs(waiting.sweeps) do
    if other == results then
      return
    end
  end
  waiting.format = format
  table.insert(waiting.sweeps, results)
end

return held
