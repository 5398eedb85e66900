-- Describes an error by the user's frames alone.
local traceback = {}

local LIBRARY_SOURCE = "@[ropelab]/"
local MOST_FRAMES = 20

---@param value any
---@return string
function traceback.message_of(value)
  -- All that LuaJIT says when an overflow has left the handler no stack either.
  if value == "error in error handling" then
    return "stack overflow"
  end
  local ok, text = pcall(tostring, value)
  if type(value) == "table" and ok and text == ("table: %p"):format(value) then
    return type(value.message) == "string" and value.message or "a table was raised as an error"
  end
  return ok and type(text) == "string" and text or "an unprintable value was raised as an error"
end

---@param frame debuginfo
---@return string
local function describe_frame(frame)
  local place = ("%s:%d"):format(frame.short_src, frame.currentline)
  if frame.what == "main" then
    return place .. ": in the main chunk"
  end
  return frame.name and ("%s: in function '%s'"):format(place, frame.name) or place
end

---The message and the calls that led to it. Call it while the stack stands, as from `xpcall`.
---ROPELAB_TRACEBACK=full keeps the library's frames.
---@param value any the error
---@return string
function traceback.describe(value)
  local message = traceback.message_of(value)
  if os.getenv "ROPELAB_TRACEBACK" == "full" then
    return debug.traceback(message, 2)
  end
  local frames = {}
  for level = 2, math.huge do
    local frame = debug.getinfo(level, "Sln")
    if not frame then
      break
    elseif #frames == MOST_FRAMES then
      frames[#frames + 1] = "..."
      break
    elseif frame.what ~= "C" and frame.source:sub(1, #LIBRARY_SOURCE) ~= LIBRARY_SOURCE then
      frames[#frames + 1] = describe_frame(frame)
    end
  end
  local place = #frames == 1 and (frames[1] .. ":"):match "^.-:%d+:"
  if #frames == 0 or place and message:sub(1, #place) == place then
    return message
  end
  return message .. "\nstack traceback:\n  " .. table.concat(frames, "\n  ")
end

return traceback
