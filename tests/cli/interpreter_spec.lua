-- What older builds of LuaJIT got wrong once a loop was compiled. Whether they do depends on what
-- was compiled before, so each script has a process of its own.
local support = require "support"

local function output_of(script)
  return support.ropelab({ "script.lua" }, { files = { ["script.lua"] = script } }).stdout
end

describe("compiled Lua", function()
  it("follows the length of a list that has two names", function()
    local script = [[
      local names, total = {}, 0
      local record = { names = names }
      for count = 1, 2000 do
        table.insert(record.names, count)
        total = total + #names
      end
      print(total)
    ]]
    assert.equal(2000 * 2001 / 2 .. "\n", output_of(script))
  end)

  it("takes a pairs loop to its end, though the compiler gives up on it midway", function()
    local script = [[
      local axes, visits = {}, 0
      for name in ("batch seq heads width rank depth"):gmatch "%a+" do
        axes[name] = { 1, 2, 4, 8, 16 }
      end
      local function interpreted(...)
        for _ = 1, 80 do end
      end
      for _ = 1, 100000 do
        interpreted()
        for _, values in pairs(axes) do
          for _ in pairs(values) do end
          visits = visits + 1
        end
      end
      print(visits)
    ]]
    assert.equal("600000\n", output_of(script))
  end)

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
end)
