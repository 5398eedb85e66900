local devices = require "support.devices"
local plan = require "ropelab.ops.rope.plan"
local rl = require "ropelab"

local function failure(assertion, ...)
  local ok, message = pcall(assertion, ...)
  assert.is_false(ok)
  return tostring(message)
end

for device, title in devices.each "the assertions" do
  describe(title, function()
    local rope = rl.rope { head_dim = 16 }
    local function randn(shape, dtype)
      return rl.randn(shape, { device = device, dtype = dtype, seed = shape[3] })
    end

    it("take a tolerance or a call's options, and can be negated", function()
      assert.close(rl.tensor { 1, 2 }, rl.tensor { 1, 2.05 }, { atol = 0.1 })
      assert.is_not.close(rl.tensor { 1, 2 }, rl.tensor { 1, 2.5 }, { atol = 0.1 })
      local x = randn { 1, 4, 2, 16 }
      assert.rope_matches(rope, x, rope:forward(x, { offset = 3 }), { offset = 3 })
      assert.is_not.rope_matches(rope, x, x:clone())
    end)

    it("say where two tensors differ", function()
      local want = rl.zeros({ 3, 40, 8 }, { device = "cpu" })
      local got = want:to({ device = device }):clone()
      got:select(1, 2):narrow(1, 33, 8):select(2, 5):fill(1)
      local message = failure(assert.close, got, want)
      assert.matches("8 of 960 elements", message)
      assert.matches("within [2, 33..40, 5] of shape [3, 40, 8]", message, 1, true)
      assert.matches("%[2, 33, 5%]: got 1, want 0\n.*%[2, 37, 5%]: got 1, want 0$", message)
      assert.matches("got 1, want 2", failure(assert.close, rl.tensor(1), rl.tensor(2)))
      assert.matches("no elements", failure(assert.close, rl.zeros { 0 }, rl.zeros { 0 }))
    end)

    it("explain a wrong rotation", function()
      local x = randn { 1, 8, 2, 16 }
      local y = rope:with({ pairing = "interleaved" }):forward(x)
      local message = failure(assert.rope_matches, rope, x, y)
      assert.matches(tostring(rope:explain(x, y)), message, 1, true)
      assert.matches("interleaved", message)
    end)

    it("keep the verdict when explaining runs out of memory", function()
      local x, explain = randn { 1, 8, 2, 16 }, plan.methods.explain
      finally(function()
        plan.methods.explain = explain
      end)
      plan.methods.explain = function()
        rl.empty({ 2 ^ 44 }, { device = "cpu" })
      end
      assert.rope_matches(rope, x, rope:forward(x))
      assert.matches("elements.*out of memory", failure(assert.rope_matches, rope, x, x))
    end)

    it("run an implementation by name, under its own bound and the call's options", function()
      local q, k = randn({ 2, 5, 3, 16 }, "bf16"), randn({ 2, 5, 1, 16 }, "bf16")
      local before = q:clone()
      for _, name in ipairs { "fused", "naive", "unfused" } do
        assert.rope_matches(rope, q, name)
        assert.rope_matches(rope, { q, k }, name, { backward = true, offset = { 3, 9 } })
        assert.rope_matches(rope, { q, k }, name, { inplace = true })
        assert.rope_matches(rope, k:expand(q.shape), name)
      end
      assert.is_not.rope_matches(rope, q, "unfused", { arithmetic = "exact" })
      assert.close(q, before, { atol = 0 })
    end)

    it("reject a function that changes positions or a table", function()
      local x, ids = randn { 1, 4, 2, 16 }, rl.arange(4, { device = device })
      local cos, sin = rope:tables(4, { device = device })
      local tabled = rl.rope { head_dim = 16, cos = cos, sin = sin }
      for name, victim in pairs { positions = ids, sin = sin } do
        local function spoiling(input, y)
          victim:fill(0)
          tabled:forward(input, { out = y, positions = ids })
        end
        local message = failure(assert.rope_matches, tabled, x, spoiling, { positions = ids })
        assert.matches("it changed " .. name, message)
      end
    end)

    it("pass on the error of a function unchanged", function()
      local function broken()
        error("kernel.lua:3: broken", 0)
      end
      local message = failure(assert.rope_matches, rope, randn { 1, 4, 2, 16 }, broken)
      assert.equal("kernel.lua:3: broken", message)
    end)

    it("name a bad argument", function()
      local x = randn { 1, 4, 2, 16 }
      assert.matches("rope must be a plan", failure(assert.rope_matches, x, x))
      assert.matches("must be one of.*fused", failure(assert.rope_matches, rope, x, "fast"))
      assert.matches("y must be the output", failure(assert.rope_matches, rope, x))
      assert.matches("x must be a tensor", failure(assert.rope_matches, rope, 1, "fused"))
      assert.matches('"ofset"', failure(assert.rope_matches, rope, x, "fused", { ofset = 1 }))
    end)
  end)
end
