-- Small instances of faults that other projects have had.
local devices = require "support.devices"
local merge = require("ropelab.base.tables").merge
local refuses = require "support.refuses"
local rl = require "ropelab"

local function assert_same_bits(got, want)
  assert.close(got:clone():bitcast "u8", want:clone():bitcast "u8", { atol = 0 })
end

local function assert_ok(verdict)
  assert(verdict.ok, tostring(verdict))
end

for device, title in devices.each "the prologue" do
  describe(title, function()
    local function randn(shape, dtype)
      return rl.randn(shape, { dtype = dtype or "bf16", device = device })
    end
    local function full(shape, value, dtype)
      return rl.full(shape, value, { dtype = dtype or "f32", device = device })
    end
    local function new(rope, norm)
      return rl.prologue { rope = rl.rope(rope), norm = norm }
    end

    it(
      "norms all of a head of which half rotates, and reads no further than a table's row",
      function()
        local table_ = full({ 5, 128 }, 0 / 0):narrow(2, 1, 64):copy(randn({ 5, 64 }, "f32"))
        local prologue = new({ head_dim = 128, rotary_dim = 64, cos_sin = table_ }, {})
        local inputs = { q = randn { 1, 5, 7, 128 }, k = randn { 1, 5, 3, 128 } }
        local out = prologue:forward(inputs)
        assert_ok(prologue:check(inputs, out))
        local x = inputs.q:to { dtype = "f32" }
        local n = x * ((x * x):mean(-1, { keep = true }) + 1e-6):rsqrt()
        assert.close(out.q:narrow(4, 65, 64), n:narrow(4, 65, 64), { ulps = 1 })
        assert.equal(0, out.q:ne(out.q):sum())
      end
    )

    it("gives the same bits in place, every time", function()
      local prologue, qkv = new({ head_dim = 128 }, {}), randn { 1, 8, 80, 128 }
      local weights = { q_weight = randn { 128 }, k_weight = randn { 128 } }
      local function views(buffer)
        return merge(
          weights,
          { q = buffer:narrow(3, 1, 64), k = buffer:narrow(3, 65, 8), v = buffer:narrow(3, 73, 8) }
        )
      end
      local apart = prologue:forward(views(qkv), { offset = 9 })
      local expected = rl.cat({ apart.q, apart.k, views(qkv).v }, 3)
      for _ = 1, 20 do
        local buffer = qkv:clone()
        prologue:forward(views(buffer), { offset = 9, inplace = true })
        assert_same_bits(buffer, expected)
      end
    end)

    it("stores nothing for a padding token", function()
      local prologue = new({ head_dim = 64, layout = "thd" }, {})
      local inputs = { k = randn { 3, 2, 64 }, v = randn { 3, 2, 64 } }
      inputs.k:select(1, 2):fill(0 / 0)
      inputs.v:select(1, 2):fill(0 / 0)
      local pages = full({ 2, 2, 4, 2, 64 }, 7, "f8e4m3")
      local cache = { k = pages:select(2, 1), v = pages:select(2, 2), slots = { 5, -1, 0 } }
      local before = { k = cache.k:clone(), v = cache.v:clone() }
      assert.same({}, prologue:forward(inputs, { cache = cache }))
      assert_ok(prologue:check(inputs, {}, { cache = cache, before = before }))
      assert_same_bits(
        cache.v:select(1, 2):select(1, 2),
        inputs.v:select(1, 1):to { dtype = "f8e4m3" }
      )
      assert.equal(6 * 2 * 128, pages:eq(7):sum())
    end)

    it("reports a slot past the end, with no stray write", function()
      local prologue, memory = new({ head_dim = 16 }), full({ 4, 4, 1, 16 }, 7)
      for _, slot in ipairs { 8, 2 ^ 32 + 1 } do
        refuses(("slot %d is past the end of the cache, which has 8"):format(slot), function()
          local cache = { k = memory:narrow(1, 2, 2), slots = { slot } }
          prologue:forward({ k = randn({ 1, 1, 1, 16 }, "f32") }, { cache = cache })
          rl.sync()
        end)
      end
      assert.equal(memory:numel(), memory:eq(7):sum())
    end)

    it("tells a head from a token", function()
      local q = rl.cat({ full({ 1, 1, 1, 8 }, 1), full({ 1, 1, 1, 8 }, 3) }, 3)
      for over, want in pairs { head = { 1, 1 }, token = { 0.447214, 1.341641 } } do
        local y = new({ head_dim = 8 }, { over = over, eps = 0 }):forward({ q = q }).q
        assert.near(want[1], y:get(1, 1, 1, 5), 1e-6)
        assert.near(want[2], y:get(1, 1, 2, 5), 1e-6)
      end
    end)

    it("gives Q and K their own weights, strides and heads", function()
      local prologue = new({ head_dim = 64 }, { over = "token" })
      local q = { q = randn({ 2, 3, 6, 128 }):narrow(4, 1, 64), q_weight = randn { 6, 64 } }
      local k = { k = randn({ 3, 2, 2, 64 }):transpose(1, 2), k_weight = randn { 128 } }
      local out = prologue:forward(merge(q, k))
      assert_ok(prologue:check(q, { q = out.q }))
      assert_ok(prologue:check(k, { k = out.k }))
    end)

    it("divides by the scale, and rounds to FP8 once", function()
      local function code(value, scale)
        local options = { q_dtype = "f8e4m3", q_scale = scale }
        local out = new({ head_dim = 8 }):forward({ q = full({ 1, 1, 1, 8 }, value) }, options)
        return out.q:bitcast("u8"):get(1, 1, 1, 1)
      end
      assert.same(
        { 0x3C, 0x3C, 0x59, 0x7E },
        { code(3, 2), code(3, full({ 1 }, 2)), code(17.01), code(1e30, 1e-30) }
      )
    end)

    it("rounds a quotient that is an FP8 tie to even, whichever kernel runs", function()
      for _, shape in ipairs { { 1, 2, 1, 64 }, { 1, 2, 1, 96 }, { 1, 2, 1, 6 } } do
        local prologue, codes = new { head_dim = shape[4] }, {}
        for i, scale in ipairs { 7, full({ 1 }, 7) } do
          local inputs = { q = full(shape, 1), v = full(shape, 7 * 3.25) }
          local v = prologue:forward(inputs, { v_dtype = "f8e5m2", v_scale = scale }).v
          inputs.v = full(shape, 7 * 3.125)
          local w = prologue:forward(inputs, { v_dtype = "f8e4m3", v_scale = scale }).v
          codes[i] = { v:to({ dtype = "f32" }):max(), w:to({ dtype = "f32" }):max() }
        end
        assert.same({ { 3, 3 }, { 3, 3 } }, codes)
      end
    end)

    it("takes a gradient with any strides, and leaves it alone", function()
      local prologue, shape = new({ head_dim = 32 }, {}), { 2, 3, 4, 32 }
      local inputs = { q = randn(shape), q_weight = randn { 32 } }
      for _, g in ipairs { randn({ 2, 3, 4, 32, 2 }):select(5, 1), randn({ 1 }):expand(shape) } do
        local dense = g:clone()
        local grads = prologue:backward(inputs, { q = g })
        assert_ok(prologue:check(inputs, grads, { backward = { q = dense } }))
        assert_same_bits(g, dense)
      end
    end)

    it("sums 4,096 rows in f32", function()
      local ones = full({ 4096, 1, 1, 64 }, 1, "bf16")
      local inputs =
        { q = ones, q_weight = full({ 64 }, 1, "bf16"), q_bias = full({ 64 }, 0, "bf16") }
      local out = { q_weight = full({ 64 }, 0, "bf16") }
      local grads = new({ head_dim = 64 }, { eps = 0 }):backward(
        inputs,
        { q = ones },
        { out = out }
      )
      assert.same({ 4096, 4096 }, { out.q_weight:min(), grads.q_bias:max() })
    end)

    it("gives the same gradients twice, and on a CPU with any threads", function()
      local prologue = new({ head_dim = 64 }, { type = "layer" })
      local inputs =
        { q = randn { 2, 700, 4, 64 }, q_weight = randn { 64 }, q_bias = randn { 4, 64 } }
      local g = { q = randn { 2, 700, 4, 64 } }
      local first = prologue:backward(inputs, g)
      local second =
        prologue:backward(inputs, g, { config = device == "cpu" and { threads = 3 } or nil })
      for name in pairs(inputs) do
        assert_same_bits(first[name], second[name])
      end
    end)

    it("gives zeros as the weights' gradient of no tokens", function()
      local inputs, out =
        { q = randn { 1, 0, 2, 8 }, q_weight = randn { 8 } }, { q_weight = full({ 8 }, 5) }
      for _, impl in ipairs { "fused", "unfused" } do
        out.q_weight:fill(5)
        new({ head_dim = 8 }, {}):backward(inputs, { q = inputs.q }, { out = out, impl = impl })
        assert.equal(0, out.q_weight:abs():max())
      end
    end)
  end)
end

describe("the prologue #cuda", function()
  local prologue = rl.prologue { rope = rl.rope { head_dim = 128, layout = "thd" }, norm = {} }
  local options = { dtype = "bf16", device = "cuda" }

  it("is right in the last rows of an input and a cache past 2^31 elements #large", function()
    if rl.devices()[2].memory_bytes < 12 * 2 ^ 30 then
      pending "needs a GPU with 12 GB"
    end
    local tokens = 524304
    local k = rl.randn({ tokens, 32, 128 }, options)
    local cache = { k = rl.empty({ tokens / 16, 16, 32, 128 }, options) }
    cache.slots = rl.arange(tokens, { dtype = "i64", device = "cuda" })
    prologue:forward({ k = k }, { cache = cache })
    local last = { k = cache.k:select(1, tokens / 16) }
    assert_ok(prologue:check({ k = k:narrow(1, tokens - 15, 16) }, last, { offset = tokens - 16 }))
    k:free()
    cache.k:free()
  end)

  it("can be captured in both directions", function()
    local point = { seq = 64, direction = "both", cache = "nhd", cache_dtype = "f8e4m3" }
    local case = rl.prologue_case { impls = { "fused" } }
    local row =
      rl.sweep({ points = { point }, case = case, device = "cuda", budget_us = 2000 }).rows[1]
    assert.equal("ok", row.status, row.reason)
  end)

  it("names its kernel", function()
    local q = rl.empty({ 64, 8, 129 }, options)
    assert.equal("direct", select(2, prologue:config { q = q:narrow(3, 1, 128):clone() }))
    assert.equal("plain", select(2, prologue:config { q = rl.empty({ 32768, 2, 128 }, options) }))
    assert.equal("general", select(2, prologue:config { q = q:narrow(3, 1, 128) }))
  end)
end)
