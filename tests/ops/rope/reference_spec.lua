local cases = require "support.rope_cases"
local devices = require "support.devices"
local oracle = require "support.rope_oracle"
local rl = require "ropelab"

local function assert_follows_oracle(x, options, offset, atol)
  for _, backward in ipairs { false, true } do
    local call = { offset = offset, backward = backward }
    local got = rl.rope(options):reference(x, call)
    assert.equal("f64", got.dtype)
    assert.equal(x.device, got.device)
    assert.close(got, oracle(x, options, call), { atol = atol or 1e-13 })
  end
end

for device, title in devices.each "the f64 reference" do
  describe(title, function()
    local function randn(shape, dtype)
      return rl.randn(shape, { dtype = dtype, device = device, seed = 3 })
    end

    it("follows the definition in each layout and pairing, whole or partial", function()
      local axes = { layout = cases.LAYOUTS, pairing = cases.PAIRINGS, rotary_dim = { 12, 6, 2 } }
      cases.combine({ head_dim = 12 }, axes, function(options)
        assert_follows_oracle(randn { 2, 3, 4, 12 }, options, 5)
      end)
    end)

    it("follows it with a base, a rotary_offset and an amplitude", function()
      local fixed = { head_dim = 13, rotary_dim = 8, rotary_offset = 3, base = 50, amplitude = 1.5 }
      cases.combine(fixed, { pairing = cases.PAIRINGS }, function(options)
        assert_follows_oracle(randn { 2, 3, 2, 13 }, options, 0)
      end)
    end)

    it("follows it for each dtype, and for strided inputs", function()
      for _, dtype in ipairs { "f32", "f16", "bf16", "f64" } do
        local x = randn({ 3, 2, 8, 5 }, dtype):transpose(3, 4):transpose(1, 2):narrow(3, 2, 3)
        assert_follows_oracle(x, { head_dim = 8 }, 1)
      end
    end)

    it("follows it at large and negative positions", function()
      for _, offset in ipairs { -9, 131071, 2 ^ 24 } do
        assert_follows_oracle(randn { 1, 2, 1, 16 }, { head_dim = 16 }, offset, 2e-8)
      end
    end)

    it("follows it with freqs whose halves differ, however large", function()
      for _, scale in ipairs { 3, 1e30 } do
        local fixed = { head_dim = 6, rotary_dim = 4, freqs = randn { 5, 4 } * scale }
        cases.combine(fixed, { pairing = cases.PAIRINGS }, function(options)
          assert_follows_oracle(randn { 1, 3, 2, 6 }, options, 2)
        end)
      end
    end)

    it("answers for q and k at once", function()
      local rope, q, k = rl.rope { head_dim = 4 }, randn { 1, 3, 2, 4 }, randn { 1, 3, 1, 4 }
      local q_answer, k_answer = rope:reference { q, k }
      cases.assert_equal(q_answer, rope:reference(q))
      cases.assert_equal(k_answer, rope:reference(k))
    end)
  end)
end

for device, title in devices.each "known values" do
  describe(title, function()
    local function assert_rotates_to(want, options, position)
      local rope, unit = rl.rope(options), rl.zeros({ 1, 1, 1, #want }, { device = device })
      unit:set(1, 1, 1, 1, 1)
      want = rl.tensor({ { { want } } }, { dtype = "f64", device = "cpu" })
      assert.close(rope:reference(unit, { offset = position }), want, { atol = 5e-7 })
      for _, impl in ipairs(cases.IMPLS) do
        assert.close(rope:forward(unit, { offset = position, impl = impl }), want, { atol = 1e-6 })
      end
    end

    it("tell the pairings apart", function()
      assert_rotates_to({ 0.540302, 0.841471, 0, 0 }, { head_dim = 4, pairing = "interleaved" }, 1)
      assert_rotates_to({ 0.540302, 0, 0.841471, 0 }, { head_dim = 4, pairing = "half" }, 1)
    end)

    it("hold where bf16, f16 and f32 positions run out", function()
      assert_rotates_to({ -0.039791, -0.999208 }, { head_dim = 2 }, 256)
      assert_rotates_to({ 0.819306, -0.573357 }, { head_dim = 2 }, 257)
      assert_rotates_to({ -0.817983, -0.575242 }, { head_dim = 2 }, 131071)
      assert_rotates_to({ 0.626323, -0.779564 }, { head_dim = 2 }, 2 ^ 24)
      assert_rotates_to({ 0.994384, 0.105833 }, { head_dim = 2 }, 2 ^ 24 + 1)
    end)
  end)
end

describe("a GPU's reference #cuda", function()
  it("agrees with the CPU's", function()
    local axes = { layout = cases.LAYOUTS, pairing = cases.PAIRINGS }
    for _, rope in ipairs(cases.plans({ head_dim = 40, rotary_dim = 24 }, axes)) do
      local x = rl.randn({ 3, 17, 5, 40 }, { dtype = "bf16", device = "cpu", seed = 1 })
      local call = { offset = 2 ^ 24, backward = rope.pairing == "half" }
      local on_gpu = rope:reference(x:to { device = "cuda" }, call)
      assert.close(on_gpu, rope:reference(x, call), { atol = 1e-13 })
    end
  end)
end)
