---Calls `body`, then `cleanup` even if it raised. The body's error is passed on unchanged.
---@param body function
---@param cleanup fun()
---@return any # the body's first result
local function finally(body, cleanup)
  local ok, result = pcall(body)
  cleanup()
  if not ok then
    error(result, 0)
  end
  return result
end

return finally
