local devices = require "support.devices"
local rl = require "ropelab"
local support = require "support"

local function says(verdict)
  assert(verdict.ok, tostring(verdict))
  assert.equal(verdict.vacuous == true, #verdict.warnings > 0)
  return verdict.warnings[1]
end

for device, title in devices.each "a check that could not have failed" do
  describe(title, function()
    local function full(shape, value, dtype)
      return rl.full(shape, value, { device = device, dtype = dtype })
    end

    it("is a comparison where every expected value is below atol", function()
      for _, shape in ipairs { {}, { 5 }, { 3, 7001 } } do
        local zeros, small = full(shape, 0), full(shape, 1e-6)
        assert.matches("zeros would pass", says(rl.compare(zeros, small)))
        assert.is_string(says(rl.compare(small, small, { atol = full({}, 1e-3) })))
        assert.is_nil(says(rl.compare(small, small, { atol = 0 })))
        assert.is_nil(says(rl.compare(small, small, { rtol = 1e-3 })))
        assert.is_nil(says(rl.compare(zeros, zeros)))
      end
      local one_large = full({ 3, 7001 }, 1e-6)
      one_large:set(2, 7000, 1)
      assert.is_nil(says(rl.compare(one_large, one_large)))
    end)

    it("is a check of RoPE that x itself would pass", function()
      local rope, x = rl.rope { head_dim = 8 }, full({ 3, 1, 2, 8 }, 0.5, "bf16")
      assert.matches("position 0", says(rope:check(x, x)))
      assert.matches("position 0", says(rope:check({ x, x }, { rope:reference { x, x } })))
      assert.matches("warning: .*position 0", tostring(rope:explain(x, x)))
      local moved = { offset = { 0, 0, 1 } }
      assert.is_nil(says(rope:check(x, rope:reference(x, moved), moved)))
      local both = { full(x.shape, 0, "bf16"), x }
      assert.is_nil(says(rope:check(both, { rope:forward(both, moved) }, moved)))
      local scaled = rope:with { amplitude = 2 }
      assert.is_nil(says(scaled:check(x, scaled:forward(x))))
    end)

    it("is a check of RoPE that zeros would pass", function()
      local rope, x = rl.rope { head_dim = 2 }, full({ 1, 1, 1, 2 }, 1)
      local options = { offset = 3, atol = 1.5 }
      assert.matches("zeros", says(rope:check(x, full(x.shape, 0), options)))
    end)
  end)
end

describe("assert.close", function()
  it("prints the warning of a comparison that passes", function()
    local spec = 'local rl = require "ropelab" it("x", function() '
      .. "assert.close(rl.zeros { 2 }, rl.full({ 2 }, 1e-7)) end)"
    local run = support.ropelab({ "test", "a_spec.lua" }, { files = { ["a_spec.lua"] = spec } })
    assert.equal(0, run.status)
    assert.matches("warning: assert.close: .*zeros would pass", run.stderr)
  end)
end)
