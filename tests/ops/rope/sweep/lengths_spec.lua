local lengths = require "ropelab.ops.rope.sweep.lengths"
local refuses = require "support.refuses"
local rl = require "ropelab"

describe("packed lengths", function()
  it("divide the tokens as each distribution says", function()
    assert.same({ { 0, 25, 50, 75, 100 }, 25 }, { lengths.boundaries("equal", 4, 100) })
    assert.same({ { 0, 90, 95, 100 }, 90 }, { lengths.boundaries("skewed", 3, 100) })
    assert.same({ { 0, 7 }, 7 }, { lengths.boundaries("skewed", 1, 7) })
    local boundaries, longest = lengths.boundaries("uniform", 500, 50000)
    assert.same({ 501, 50000 }, { #boundaries, boundaries[501] })
    assert.near(200, longest, 20)
  end)

  it("are an axis of rope_case, with tables long enough for the longest", function()
    local rows = rl.sweep({
      defaults = { positions = "packed", batch = 5, seq = 8, heads = 1, head_dim = 8 },
      grid = { lengths = { "uniform", "skewed" }, source = { "base", "cos_sin" } },
      case = rl.rope_case { impls = { "fused" } },
      budget_us = 100,
    }).rows
    assert.equal(4, #rows)
    for _, row in ipairs(rows) do
      assert.equal("ok", row.status, row.reason)
    end
  end)

  it("need packed positions", function()
    refuses('needs positions = "packed"', function()
      rl.rope_case() { lengths = "skewed" }
    end)
  end)
end)
