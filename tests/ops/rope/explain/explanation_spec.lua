local devices = require "support.devices"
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
