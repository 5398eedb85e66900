-- The miscompilation that src/host/next_guard.c guards against comes by chance, so this spec checks
-- what makes it harmless.
local ffi = require "ffi"
local util = require "jit.util"

ffi.cdef "const double *rl_host_guarded_next(uintptr_t table, uint32_t index);"

local function address_of(pointer)
  return tonumber(ffi.cast("uintptr_t", pointer))
end

describe("a compiled pairs", function()
  it("gives each key with its value, also when nested", function()
    local mixed, total = { 1, 2, a = 3, b = 4 }, 0
    for _ = 1, 1000 do
      for outer_key, outer in pairs(mixed) do
        for key, value in pairs(mixed) do
          total = total + (outer * mixed[outer_key]) * (value * mixed[key])
        end
      end
    end
    assert.equal(1000 * 30 * 30, total)
  end)

  it("reads them from an address that survives a cut to 32 bits", function()
    if jit.arch ~= "x64" or jit.version ~= "LuaJIT 2.1.0-beta3" then
      pending "this LuaJIT needs no guard"
    end
    local guard, index = ffi.C.rl_host_guarded_next, 0
    repeat
      local callee = assert(util.ircalladdr(index), "compiled code does not call the guard")
      index = index + 1
    until callee == address_of(guard)
    for _, source in ipairs { { 1.5 }, { key = 1.5 } } do
      local pair = guard(tonumber(("%p"):format(source)), 0)
      local value = pair[0] -- before any other call overwrites it
      assert.is_true(address_of(pair) < 2 ^ 32)
      assert.equal(1.5, value)
    end
  end)
end)
