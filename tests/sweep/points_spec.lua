local rl = require "ropelab"
local settings = require "ropelab.base.settings"

local function listed(options, overrides)
  local saved = settings.overrides
  settings.overrides = overrides or {}
  local ok, points = pcall(rl.points, options)
  settings.overrides = saved
  if not ok then
    error(points, 0)
  end
  local words = {}
  for i, p in ipairs(points) do
    words[i] = ("%s%s%s"):format(p.a or "", p.b or "", p.c or "")
  end
  return table.concat(words, " ")
end

describe("a sweep's points", function()
  local VARIED = { defaults = { a = 1, b = "x" }, vary = { a = { 1, 2 }, b = { "x", "y" } } }

  it("vary one axis at a time, and hold a shared point once", function()
    assert.equal("1x 2x 1y", listed(VARIED))
  end)

  it("take an axis's first value where there is no default", function()
    assert.equal("1x 2x 1y", listed { vary = VARIED.vary })
  end)

  it("cross a grid in name order, or as listed", function()
    assert.equal("1x 1y 2x 2y", listed { grid = { b = { "x", "y" }, a = { 1, 2 } } })
    assert.equal("1x 2x 1y 2y", listed { grid = { { "b", { "x", "y" } }, { "a", { 1, 2 } } } })
    assert.equal("1 2", listed { grid = { { name = "a", values = { 1, 2 } } } })
  end)

  it("combine explicit points, a grid and a filter", function()
    local options = {
      defaults = { b = "x" },
      points = { { a = 1 }, { a = 2, b = "y" } },
      grid = { c = { "p", "q" } },
      where = function(p)
        return p.a == 1 or p.c == "q"
      end,
    }
    assert.equal("1xp 1xq 2yq", listed(options))
  end)

  it("keep false, tables, and values that only print alike", function()
    local points = rl.points { grid = { a = { false, 1, "1", { 1 }, { 1 }, 1 + 2 ^ -52 } } }
    assert.same(
      { { a = false }, { a = 1 }, { a = "1" }, { a = { 1 } }, { a = 1 + 2 ^ -52 } },
      points
    )
  end)

  it("follow --set", function()
    assert.equal("5x 6x 1x 1y", listed(VARIED, { { name = "a", values = { 5, 6 } } }))
    assert.equal("5x 5y", listed(VARIED, { { name = "a", values = { 5 } } }))
    assert.equal("5 6", listed({ defaults = { a = 1 } }, { { name = "a", values = { 5, 6 } } }))
    assert.equal("5", listed({ grid = { a = { 1, 2 } } }, { { name = "a", values = { 5 } } }))
    local explicit = { points = { { a = 1, b = "x" }, { a = 2, b = "x" } } }
    assert.equal("5x", listed(explicit, { { name = "a", values = { 5 } } }))
    assert.equal("1x 2x 1y", listed(VARIED)) -- the script's tables were left alone
  end)

  it("refuse a --set that names no parameter", function()
    assert.error_matches(function()
      listed({ defaults = { heads = 1 } }, { { name = "head", values = { 2 } } })
    end, 'no parameter "head"; did you mean "heads"')
  end)

  it("refuse a malformed space", function()
    for message, options in pairs {
      ['unknown option "gird"'] = { gird = {} },
      ["vary.a must be a list"] = { vary = { a = 1 } },
      ["grid.a is empty"] = { grid = { a = {} } },
      ["grid[1] must be { name, values }"] = { grid = { 1, 2 } },
      ["grid[1] has more than the two items"] = { grid = { { "a", { 1 }, "b", { 2 } } } },
      ['grid names "a" twice'] = { grid = { { "a", { 1 } }, a = { 2 } } },
      ['"a" is in both grid and vary'] = { grid = { a = { 1 } }, vary = { a = { 1 } } },
      ["defaults.a must be a number, a string"] = { defaults = { a = print } },
      ["points[1] must be a table"] = { points = { 1 } },
      ["where refuses every point"] = { where = function() end },
    } do
      assert.error_matches(function()
        listed(options)
      end, message, 1, true)
    end
  end)
end)
