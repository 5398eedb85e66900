local devices = require "support.devices"
local merge = require("ropelab.base.tables").merge
local refuses = require "support.refuses"
local rl = require "ropelab"

for device, title in devices.each "an explanation" do
  local function randn(shape, dtype)
    return rl.randn(shape, { device = device, dtype = dtype, seed = 3 })
  end

  describe(title, function()
    local rope = rl.rope { head_dim = 64 }

    it("locates the mismatches, and gives the worst one's inputs", function()
      local sbhd, x = rope:with { layout = "sbhd" }, randn { 20, 2, 4, 64 }
      local y = sbhd:forward(x, { offset = 5 }):set(7, 2, 3, 40, 99):set(8, 2, 3, 40, 9)
      local found = sbhd:explain(x, y, { offset = 5 })
      assert.same({ { 0, 2 }, { 0, 0, 2, 0 } }, { found.where.batch, found.where.head })
      assert.same(
        { 1, 1, 2 },
        { found.where.position[7], found.where.position[8], found.where.channel[40] }
      )
      assert.same({ 8, 40 }, found.worst.channels)
      local s = found.worst.index[1]
      assert.same({ x:get(s, 2, 3, 8), x:get(s, 2, 3, 40) }, found.worst.inputs)
      assert.equal(4 + s, found.worst.position)
      assert.matches("position +|[-.]+| 7%-8 of 20", tostring(found))
    end)

    it("ends with code that makes the check pass", function()
      local x = randn { 1, 32, 4, 64 }
      for _, change in ipairs {
        { base = 31415.9 },
        { amplitude = 1.2345 },
        { pairing = "interleaved" },
      } do
        local y = rope:with(change):forward(x)
        local code = tostring(rope:explain(x, y)):match "[^\n]*$"
        assert.same(change, loadstring("return {" .. code .. "}")())
        local option, value = next(change)
        assert.same({ { option = option, value = value, of = "plan" } }, rope:explain(x, y).changes)
      end
    end)

    it("says when the tolerance is at fault, and gives one that passes", function()
      local x = randn { 1, 64, 8, 64 }
      local y = rope:forward(x)
      local found = rope:explain(x, y, { atol = 1e-9, rtol = 1e-6 })
      assert.same({ false, "correct" }, { found.ok, found.cause })
      assert.is_true(rope:check(x, y, { atol = found.atol, rtol = found.rtol }).ok)
      assert.is_true(found.atol < 1e-5)
    end)

    it("says when a tolerance hides an error", function()
      local x = randn({ 1, 8, 2, 64 }) * 1e-3
      local found = rope:explain(x, x * 0, { atol = 1e-2 })
      assert.same({ true, "unwritten" }, { found.ok, found.cause })
    end)

    it("works with every way of placing tokens", function()
      local x, ids =
        randn({ 2, 12, 3, 64 }, "bf16"), rl.randint({ 3, 2, 12 }, 0, 5000, { device = device })
      local packed, multi = rope:with { layout = "thd" }, rope:with { sections = { 8, 12, 12 } }
      for _, row in ipairs {
        { rope, x, { positions = ids:select(1, 1) }, { positions = ids:select(1, 1) + 3 } },
        { multi, x, { positions = ids }, { positions = ids + 3 } },
        { rope, x, { offset = { 5, 90 } }, { offset = { 8, 93 } } },
        { rope, x, { cp = { 2, 1 } }, { cp = { 2, 1 }, offset = 3 } },
        {
          packed,
          x:view { 24, 3, 64 },
          { cu_seqlens = { 0, 9, 20 } },
          { cu_seqlens = { 0, 9, 20 }, offset = 3 },
        },
      } do
        local plan, input, call, shifted = unpack(row)
        local found = plan:explain(input, plan:forward(input, shifted), call)
        assert.same({ "offset", 3 }, { found.cause, found.value })
        found = plan:explain(input, plan:with({ base = 25000 }):forward(input, call), call)
        assert.same({ "base", 25000 }, { found.cause, found.value })
      end
    end)

    it("works with tables, scalings, and Q and K", function()
      local x = randn { 2, 12, 3, 64 }
      local cos, sin = rope:tables(99, { device = device })
      local tabled = rope:with { cos = cos, sin = sin }
      assert.equal(17, tabled:explain(x, rope:forward(x, { offset = 17 })).value)
      assert.equal(500000, tabled:explain(x, rope:with({ base = 5e5 }):forward(x)).value)
      local per_token = rope:with { cos = randn { 2, 12, 32 }, sin = randn { 2, 12, 32 } * 0.5 }
      assert.equal("direction", per_token:explain(x, per_token:backward(x)).cause)

      local yarn =
        rope:with { scaling = { type = "yarn", factor = 8, max_position_embeddings = 4096 } }
      assert.equal(70000, yarn:explain(x, yarn:with({ base = 70000 }):forward(x)).value)
      assert.equal(1, yarn:explain(x, yarn:with({ amplitude = 1 }):forward(x)).value)
      assert.matches("without the plan's scaling", yarn:explain(x, rope:forward(x)).finding)

      local found = rope:explain({ x, x }, { rope:forward(x), rope:backward(x) })
      assert.same({ "direction", 2 }, { found.cause, found.worst.tensor })
    end)

    local function llama3(factor)
      local bands = { low_freq_factor = 1, high_freq_factor = 4, max_position_embeddings = 8192 }
      return rope:with { base = 5e5, scaling = merge(bands, { type = "llama3", factor = factor }) }
    end

    it("headlines ordinary rounding as right, with the arithmetic that it needs", function()
      local x = randn({ 1, 64, 4, 64 }, "bf16")
      local y = rope:forward(x, { impl = "unfused" })
      local found = rope:explain(x, y)
      assert.same(
        { false, "low_precision_math", "dtype" },
        { found.ok, found.cause, found.arithmetic }
      )
      assert.matches("^right, with dtype arithmetic", tostring(found))
      found = rope:check(x, y, { arithmetic = "auto" })
      assert.same({ true, "dtype" }, { found.ok, found.arithmetic })
      assert.equal("exact", rope:check(x, rope:forward(x), { arithmetic = "auto" }).arithmetic)
    end)

    it("finds a fault that a looser bound would hide, and does not grant that bound", function()
      local x = randn({ 1, 48, 8, 64 }, "bf16")
      for _, impl in ipairs { "fused", "unfused" } do
        local y = llama3(16):forward(x, { impl = impl })
        assert.is_true(llama3(32):check(x, y, { arithmetic = "dtype" }).ok)
        assert.is_false(llama3(32):check(x, y, { arithmetic = "auto" }).ok)
        local found = llama3(32):explain(x, y)
        assert.same({ "scaling", 16, 1 }, { found.cause, found.value, #found.changes })
        assert.matches("hides an error", llama3(32):explain(x, y, { arithmetic = "dtype" }).finding)
      end
    end)

    it("says which positions would test a scaling", function()
      local x = randn({ 1, 2, 1, 64 }, "bf16")
      local long = llama3(64)
      local warning = long:explain(x, long:forward(x)).warnings[1]
      local far = { offset = tonumber(warning:match "too small to test.*positions of (%d+)") }
      assert.same({}, long:explain(x, long:forward(x, far), far).warnings)
    end)

    it("tells fast math from 16 bits, and has a bound for it", function()
      local x, frequencies = randn { 1, 256, 2, 64 }, rope:inv_freq():totable()
      for pair, frequency in ipairs(frequencies) do
        frequencies[pair] = frequency * (1 + (-1) ^ pair * 10 * math.log(frequency) * 2 ^ -24)
      end
      local y = rope:with({ inv_freq = frequencies, angles = "f32" }):forward(x, { offset = 3000 })
      assert.equal("fast_math", rope:explain(x, y, { offset = 3000 }).cause)
      assert.is_true(rope:check(x, y, { offset = 3000, arithmetic = "fast_math" }).ok)
      assert.is_false(rope:check(x, y, { offset = 3001, arithmetic = "fast_math" }).ok)
    end)

    it("shows frequencies and positions that have no name", function()
      local x, frequencies = randn { 2, 40, 2, 64 }, rope:inv_freq():totable()
      for pair = 10, 18 do
        frequencies[pair] = 0.91 * frequencies[pair]
      end
      local found = rope:explain(x, rope:with({ inv_freq = frequencies }):forward(x))
      assert.matches("pairs 10 to 18 turn at 0.91 of their frequency", found.finding)
      assert.near(frequencies[12], found.measured.inv_freq[12], 1e-7)
      found = rope:explain(x, rope:forward(x, { offset = { 37, 0 } }))
      assert.matches("row 1's positions start 37 late", found.finding)
      assert.same({ 37, 0 }, { found.measured.positions[1][1], found.measured.positions[2][1] })
      local clamped = rl.arange(40, { device = device }):clamp(0, 31):to { dtype = "i64" }
      found = rope:explain(x, rope:forward(x, { positions = clamped }))
      assert.matches("tokens 33 to 40 of row 1 all stand at 31", found.finding)
    end)

    it("grants no bound so loose that it would pass anything", function()
      local x, far = randn { 1, 8, 2, 64 }, { offset = 2 ^ 40, arithmetic = "auto" }
      assert.is_false(rope:check(x, x * 0, far).ok)
      assert.is_false(rope:check(x, rope:forward(x, { offset = 5 }), far).ok)
    end)

    it("finds half a position, and a fault in FP8", function()
      local x = randn { 1, 20, 4, 64 }
      local middles = rl.arange(20, { device = device }):to { dtype = "f32" } + 0.5
      local found = rope:explain(x, rope:forward(x, { positions = middles }))
      assert.same({ "offset", 0.5 }, { found.cause, found.value })
      found = rope:explain(x, rope:with({ base = 500 }):forward(x):to { dtype = "f8e4m3" })
      assert.same({ "base", 500 }, { found.cause, found.value })
    end)

    it("lists two faults, with the changes for both", function()
      local x = randn { 1, 40, 2, 64 }
      local found = rope:explain(x, rope:with({ base = 5e5 }):forward(x, { offset = 9 }))
      assert.matches("causes: base, offset\n.*\n    base = 500000, offset = 9$", tostring(found))
    end)

    it("names xPos's gains for K in the place of Q's", function()
      local x, xpos = randn { 1, 40, 2, 64 }, rope:with { xpos = {} }
      local q = xpos:forward(x)
      local found = xpos:explain({ x, x }, { q, q })
      assert.same({ "amplitude", 2 }, { found.cause, found.worst.tensor })
      assert.matches("swapped", found.finding)
    end)

    it("recognises memory read or written in another layout", function()
      local x, bhsd = randn { 2, 12, 3, 64 }, rope:with { layout = "bhsd" }
      local misread = bhsd:forward(x:view { 2, 3, 12, 64 }):view(x.shape)
      local miswritten = rope:forward(x):transpose(2, 3):contiguous():view(x.shape)
      assert.equal("bhsd", rope:explain(x, misread).value)
      assert.equal("bhsd", rope:explain(x, miswritten).value)
    end)

    it("copes with one token, one pair, zeros and nothing", function()
      local one = randn { 1, 1, 8, 64 }
      assert.equal(1234, rope:explain(one, rope:forward(one, { offset = 1234 })).value)
      local tiny, pair = rl.rope { head_dim = 2 }, randn { 1, 5, 1, 2 }
      assert.equal(2, tiny:explain(pair, tiny:forward(pair, { offset = 2 })).value)
      assert.equal("unknown", rope:explain(one * 0, one).cause)
      local none = randn { 0, 1, 8, 64 }
      assert.matches("no elements", tostring(rope:explain(none, none)))
      refuses("rope:explain: unknown option", function()
        rope:explain(one, one, { ofset = 1 })
      end)
    end)
  end)
end

describe("an explanation's other cause", function()
  it("is never the same cause with one more", function()
    local rope, options = rl.rope { head_dim = 64, base = 500000 }, { device = "cpu", seed = 10 }
    local x = rl.randn({ 2, 96, 4, 64 }, merge(options, { dtype = "bf16" }))
    local ids = rl.randint({ 2, 96 }, 0, 8000, options)
    local y = rope:forward(x, { positions = ids:select(1, 1), impl = "unfused" })
    local found = rope:explain(x, y, { positions = ids })
    assert.same({ "positions" }, found.causes)
    assert.not_matches("cannot tell", found.finding)
  end)
end)
