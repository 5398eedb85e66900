local merge = require("ropelab.base.tables").merge
local refuses = require "support.refuses"
local rl = require "ropelab"

local function build(point, rope)
  local base = { batch = 2, seq = 12, heads = 3, head_dim = not rope and 16 or nil }
  return rl.rope_case { impls = { "fused" }, rope = rope }(merge(base, point))
end

local function assert_rotates_as(rope, call, job)
  job.impls[1][2](unpack(job.args))
  assert.close(job.args[2], rope:reference(job.args[1], call), { atol = 1e-5 })
end

describe("the RoPE case on several axes", function()
  it("rotates a grid alike from every source", function()
    for _, pairing in ipairs { "half", "interleaved", "section_half" } do
      local plan = { sections = { 4, 2, 2 }, section_freqs = "restart", pairing = pairing }
      local rope = rl.rope(merge(plan, { head_dim = 16 }))
      for _, source in ipairs { "base", "freqs", "cos_sin", "pair_tables", "channel_tables" } do
        local job = build(merge(plan, { sections = 3, positions = "grid", source = source }))
        assert_rotates_as(rope, { grid = { shape = { 2, 2, 3 } } }, job)
      end
    end
  end)

  it("takes a grid's shape and prefix, and in place counts only its tokens", function()
    local point =
      { sections = { 5, 3 }, positions = "grid", grid_shape = { 4, 2 }, grid_prefix = 3 }
    local rope = rl.rope { head_dim = 16, sections = { 5, 3 } }
    assert_rotates_as(rope, { grid = { shape = { 4, 2 }, prefix = 3 } }, build(point))
    assert.equal(8 / 12, build(merge(point, { inplace = true })).bytes / build(point).bytes)
  end)

  it("applies xPos once, with or without a table", function()
    local rope = rl.rope { head_dim = 16, xpos = { center = 6 } }
    assert_rotates_as(rope, {}, build { xpos = true })
    assert_rotates_as(rope, {}, build { xpos = true, source = "pair_tables" })
  end)

  it(
    "gives a ready plan a fraction on each of its axes, and moves them for the second check",
    function()
      local rope = rl.rope { head_dim = 16, inv_freq = rl.rand({ 4, 3, 8 }, { device = "cpu" }) }
      local job = build({ positions = "fractions" }, rope)
      local ids = job.constants.positions
      local first = ids:get(1, 1, 1)
      assert.same({ 4, 2, 12 }, ids.shape)
      assert.is_true(first % 1 > 0)
      job.refill(job.args, 1)
      assert.not_equal(first, ids:get(1, 1, 1))
      assert_rotates_as(rope, { positions = ids }, job)
    end
  )

  it("refuses what does not go together", function()
    local matrix = rl.rope { head_dim = 16, inv_freq = rl.rand({ 2, 8 }, { device = "cpu" }) }
    for message, case in pairs {
      ['need positions = "grid"'] = { { grid_prefix = 1 } },
      ["grid_shape must be"] = { { positions = "grid", grid_shape = 12 } },
      ["do not fit in a sequence"] = { { positions = "grid", grid_shape = { 13 } } },
      ["cannot give both"] = { { positions = "ids", mrope = "blocks", sections = 3 } },
      ["section_freqs needs sections"] = { { section_freqs = "restart" } },
      ["rope settles sections"] = { { sections = 2 }, matrix },
      ["cannot stand for a matrix"] = { { source = "freqs" }, matrix },
    } do
      refuses(message, function()
        local job = build(unpack(case))
        job.impls[1][2](unpack(job.args))
      end)
    end
  end)
end)
