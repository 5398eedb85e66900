-- Lets the tuner see what a candidate does with kernels.
local observer = {}

---A kernel is `made` or `launched`; a source is `missed` in the cache, and about to be compiled.
---@alias ropelab.KernelEvent "made"|"launched"|"missed"
---@alias ropelab.Listener fun(event: ropelab.KernelEvent, subject: any)

---@type ropelab.Listener?
local current

---@generic T
---@param event ropelab.KernelEvent
---@param subject T
---@return T # the same
function observer.note(event, subject)
  if current then
    current(event, subject)
  end
  return subject
end

---@param listener ropelab.Listener
---@param body function
---@param ... any
---@return any # the body's first result
function observer.during(listener, body, ...)
  local outer = current
  current = listener
  local ok, result = pcall(body, ...)
  current = outer
  if not ok then
    error(result, 0)
  end
  return result
end

---@return boolean # whether an error raised now would end the body, with nothing there to catch it
function observer.can_unwind()
  for level = 2, math.huge do
    local frame = debug.getinfo(level, "f")
    if not frame then
      break
    elseif frame.func == pcall or frame.func == xpcall then
      return (debug.getinfo(level + 1, "f") or {}).func == observer.during
    end
  end
  return false
end

return observer
