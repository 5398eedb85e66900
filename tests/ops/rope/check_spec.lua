local cases = require "support.rope_cases"
local devices = require "support.devices"
local rl = require "ropelab"
local truncate_to_bf16 = require("support.wrong_kernels").truncate_to_bf16

local SHAPE = { 2, 9, 3, 32 }

for device, title in devices.each "rope:check" do
  describe(title, function()
    local rope = rl.rope { head_dim = 32 }

    local function randn(dtype)
      return rl.randn(SHAPE, { dtype = dtype, device = device, seed = 1 })
    end

    local function rounded_answer(plan, x, options)
      return plan:reference(x, options):to { dtype = x.dtype }
    end

    for _, dtype in ipairs(cases.DTYPES) do
      it("passes the rounded answer in " .. dtype, function()
        local x = randn(dtype)
        local verdict = rope:check(x, rounded_answer(rope, x))
        assert.same({ true, x:numel(), 0 }, { verdict.ok, verdict.count, verdict.mismatches })
        assert.is_true(verdict.max_ulp > 0.4 and verdict.max_ulp <= 0.5)
      end)

      it("finds one bad element anywhere in " .. dtype, function()
        local x = randn(dtype)
        for _, index in ipairs { { 1, 1, 1, 1 }, { 2, 4, 1, 17 }, SHAPE } do
          local y, b, s, h, d = rounded_answer(rope, x), unpack(index)
          y:set(b, s, h, d, y:get(b, s, h, d) + 0.125)
          local verdict = rope:check(x, y)
          assert.same({ false, 1, index }, { verdict.ok, verdict.mismatches, verdict.worst.index })
          assert.equal(y:get(b, s, h, d), verdict.worst.got)
          assert.near(rope:reference(x):get(b, s, h, d), verdict.worst.want, 1e-14)
          assert.near(0.125, verdict.max_abs, 0.02)
        end
      end)

      it("fails zeros, and the identity, on small inputs in " .. dtype, function()
        local x = randn(dtype) * 1e-3
        assert.is_true(rope:check(x, x * 0).mismatches > 0.99 * x:numel())
        assert.is_false(rope:check(x, x).ok)
        assert.is_false(rope:check(x, x * 0, { arithmetic = "dtype" }).ok)
      end)

      it("fails NaN and infinity under any tolerance in " .. dtype, function()
        local x = randn(dtype)
        local y = rounded_answer(rope, x):set(1, 2, 3, 4, 0 / 0):set(2, 1, 1, 1, 1 / 0)
        for _, options in ipairs { {}, { arithmetic = "dtype" }, { atol = 1e30 } } do
          local verdict = rope:check(x, y, options)
          assert.same({ false, 2, 2 }, { verdict.ok, verdict.mismatches, verdict.nonfinite })
          assert.equal(math.huge, verdict.max_abs)
        end
      end)
    end

    it("fails a store that truncates", function()
      local x = randn "bf16"
      local y = truncate_to_bf16(rope:reference(x)):to { dtype = "bf16", device = device }
      local verdict = rope:check(x, y)
      assert.is_true(verdict.mismatches > verdict.count / 3 and verdict.max_ulp < 1)
    end)

    it("allows half an ulp and 16 f32 roundoffs of the pair, and no more", function()
      local pair = rl.rope { head_dim = 2 }
      local x = rl.tensor({ { { { 3, 4 } } } }, { device = device })
      -- At 3, an ulp is 4 roundoffs; the pair's length is 5.
      assert.equal((2 + 16 * 5) * 2 ^ -24, pair:check(x, x).worst.allowed)
      assert.is_true(pair:check(x, x:clone():set(1, 1, 1, 1, 3 + 80 * 2 ^ -24)).ok)
      assert.is_false(pair:check(x, x:clone():set(1, 1, 1, 1, 3 + 84 * 2 ^ -24)).ok)
    end)

    it("fails the wrong pairing, direction, offset or base", function()
      local x = randn "bf16"
      assert.is_false(rope:check(x, rounded_answer(rope:with { pairing = "interleaved" }, x)).ok)
      assert.is_false(rope:check(x, rounded_answer(rope, x), { backward = true }).ok)
      assert.is_false(rope:check(x, rounded_answer(rope, x, { offset = 1 })).ok)
      assert.is_false(rope:check(x, rounded_answer(rope:with { base = 11000 }, x)).ok)
    end)

    it("fails the slowest pair left unrotated", function()
      local x = randn "f32"
      local y = rounded_answer(rope, x)
      y:select(4, 16):copy(x:select(4, 16))
      y:select(4, 32):copy(x:select(4, 32))
      assert.is_false(rope:check(x, y).ok)
    end)

    it("allows no error in channels that pass through", function()
      local partial, x = rope:with { rotary_dim = 16 }, randn("f32"):set(1, 1, 1, 20, 1)
      local y = rounded_answer(partial, x):set(1, 1, 1, 20, 1 + 2 ^ -23)
      assert.equal(1, partial:check(x, y, { arithmetic = "dtype" }).mismatches)
    end)

    it("passes f32 angles only under the arithmetic that declares them", function()
      local x, options = randn "f32", { offset = 100000 }
      local y = rounded_answer(rope:with { angles = "f32" }, x, options)
      assert.is_false(rope:check(x, y, options).ok)
      assert.is_true(rope:check(x, y, { offset = 100000, arithmetic = "f32_angles" }).ok)
    end)

    it("judges by atol and rtol when given", function()
      local x = randn "f32"
      local y = rounded_answer(rope, x)
      assert.is_true(rope:check(x, y + 0.01, { atol = 0.011 }).ok)
      assert.equal(x:numel(), rope:check(x, y + 0.01, { atol = 0.009 }).mismatches)
      assert.is_true(rope:check(x, y * 1.01, { rtol = 0.011 }).ok)
      assert.equal(x:numel(), rope:check(x, y * 1.01, { rtol = 0.009 }).mismatches)
    end)

    it("fails when there is nothing to compare", function()
      local none = rl.zeros({ 2, 0, 3, 32 }, { device = device })
      local verdict = rope:check(none, none)
      assert.same({ false, 0 }, { verdict.ok, verdict.count })
      assert.matches("no elements", tostring(verdict))
    end)

    it("names the tensor, of q and k, that is wrong", function()
      local x = randn "f32"
      local y = rounded_answer(rope, x)
      local verdict = rope:check({ x, x }, { y, y:clone():set(1, 2, 3, 4, 99) })
      assert.same({ false, 2 * x:numel(), 1 }, { verdict.ok, verdict.count, verdict.mismatches })
      assert.matches("worst at [1, 2, 3, 4] of tensor 2: got 99", tostring(verdict), 1, true)
    end)
  end)
end

describe("a GPU's check #cuda", function()
  it("gives the CPU's verdict on the same data", function()
    local axes = { dtype = cases.DTYPES, layout = cases.LAYOUTS, noise = { 0, 1e-6, 3e-3 } }
    cases.combine({}, axes, function(case)
      local rope = rl.rope { head_dim = 40, rotary_dim = 32, layout = case.layout }
      local x = rl.randn({ 3, 21, 5, 40 }, { dtype = case.dtype, device = "cpu", seed = 1 })
      local noise = rl.randn(x.shape, { dtype = "f64", device = "cpu", seed = 2 }) * case.noise
      noise:narrow(4, 33, 8):fill(0)
      local call = { offset = 1000, backward = case.layout == "sbhd" }
      local y = (rope:reference(x, call) + noise):to { dtype = case.dtype }
      local want = rope:check(x, y, call)
      local got = rope:check(x:to { device = "cuda" }, y:to { device = "cuda" }, call)
      for _, field in ipairs { "ok", "count", "mismatches", "nonfinite" } do
        assert.equal(want[field], got[field], field)
      end
      assert.same(want.worst.index, got.worst.index)
      assert.near(want.max_abs, got.max_abs, 1e-13)
      assert.near(want.max_ulp, got.max_ulp, 1e-4 * want.max_ulp)
    end)
  end)
end)
