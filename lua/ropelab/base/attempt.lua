local native = require "ropelab.base.native"

---Like `pcall`, but passes on what must end the whole run: a GPU fault, or Ctrl-C in the REPL.
---@param body function
---@param ... any
---@return boolean ok
---@return any # the first result, or the error
local function attempt(body, ...)
  local was_faulted = native.faulted
  local ok, result = pcall(body, ...)
  if not ok and (native.faulted and not was_faulted or result == "interrupted") then
    error(result, 0)
  end
  return ok, result
end

return attempt
