-- Throws away traces that LuaJIT has compiled wrongly, before they run.
--
-- On x64, a compiled `next` or `pairs` gets a pointer and an index from a helper. When the two must
-- change places, older builds, Debian 12's among them, exchange only 32 bits, and the trace
-- crashes. It depends on the register allocator, so no way of writing the Lua is safe from it.
-- See https://github.com/LuaJIT/LuaJIT/issues/829.

---@type any, any
local jit, util = jit, require "jit.util"

local miscompiled = {}

-- A second try usually compiles differently. After this many, the function stays interpreted.
local MAX_RETRIES = 3

local CALL, NARROW_EXCHANGE = "\xE8", "\x92"
-- The stores that may spill the results first: rax or edx, at no, a short or a long offset.
local SPILLS = {
  "^\x48\x89\x04%\x24()",
  "^\x48\x89\x44%\x24.()",
  "^\x48\x89\x84%\x24....()",
  "^\x89\x14%\x24()",
  "^\x89\x54%\x24.()",
  "^\x89\x94%\x24....()",
}

---@param code string
---@param at integer
---@return integer # the position after any spills there
local function skip_spills(code, at)
  for _, spill in ipairs(SPILLS) do
    local after = code:match(spill, at)
    if after then
      return skip_spills(code, after)
    end
  end
  return at
end

---@param code string a trace's machine code
---@param address number where it starts
---@param helpers table<number, true> the addresses that traces call, which tell a call from data
---@return boolean
function miscompiled.has_narrow_exchange(code, address, helpers)
  for at in code:gmatch("()" .. CALL) do
    ---@cast at -string, +integer
    local after = skip_spills(code, at + 5)
    if code:sub(after, after) == NARROW_EXCHANGE then
      local a, b, c, d = code:byte(at + 1, at + 4)
      local distance = a + b * 2 ^ 8 + c * 2 ^ 16 + (d < 128 and d or d - 256) * 2 ^ 24
      if helpers[address + at + 4 + distance] then
        return true
      end
    end
  end
  return false
end

---Checks each trace from now on.
function miscompiled.watch()
  if jit.arch ~= "x64" then
    return
  end
  local helpers, index, discarded, started_in = {}, 0, 0, nil
  while util.ircalladdr(index) do
    helpers[util.ircalladdr(index)], index = true, index + 1
  end
  jit.attach(function(event, trace, running)
    if event == "start" then
      started_in = running
      return
    elseif event == "stop" then
      local code, address = util.tracemc(trace)
      if miscompiled.has_narrow_exchange(code, address, helpers) then
        discarded = discarded + 1
        jit.flush() -- all of them, since others may already jump to it
        if discarded > MAX_RETRIES and util.funcinfo(started_in).linedefined then
          jit.off(started_in)
        end
      end
    end
    started_in = nil
  end, "trace")
end

return miscompiled
