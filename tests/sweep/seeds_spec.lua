local support = require "support"

describe("unseeded tensors in a sweep", function()
  local script = [[
    rl.sweep { grid = { n = { 1, 2 } }, budget_us = 100, case = function(p)
      print(p.n, rl.randn({}):get())
      return { impls = { idle = function() end } }
    end }
    print("after", rl.randn({}):get())]]

  it("are the same whichever other points ran", function()
    local whole = support.ropelab({ "-e", script }, { env = support.without_gpu() }).stdout
    local half = support.ropelab(
      { "--shard", "2/2", "-e", script },
      { env = support.without_gpu() }
    )
    local first, second, rest = whole:match "^1\t(%S+)\n2\t(%S+)\n(after.*)"
    assert.not_equal(first, second)
    assert.equal(("2\t%s\n%s"):format(second, rest), half.stdout)
  end)
end)
