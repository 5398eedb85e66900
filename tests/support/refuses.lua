-- Asserts that `body` raises an error at one of its own lines, with `text` in the message.
local assert = require "luassert"

return function(text, body)
  local ok, message = pcall(body)
  assert(not ok, "expected an error with: " .. text)
  assert(message:find(text, 1, true), ("expected %q in: %s"):format(text, message))
  local source = debug.getinfo(body, "S")
  local file, line = message:match "^(.-):(%d+): "
  local inside = file == source.short_src
    and tonumber(line) >= source.linedefined
    and tonumber(line) <= source.lastlinedefined
  assert(inside, "the error is not at the caller's line: " .. message)
end
