local devices = require "support.devices"
local rl = require "ropelab"

local LARGEST = { f16 = 65504, bf16 = 3.38e38, f32 = 3.4e38, f8e4m3 = 448, f8e5m2 = 57344 }

for device, title in devices.each "a value past the range" do
  describe(title, function()
    local function full(value, dtype)
      return rl.full({ 1, 2, 1, 2 }, value, { device = device, dtype = dtype })
    end

    for _, dtype in ipairs { "f16", "bf16", "f32", "f8e4m3", "f8e5m2" } do
      it("passes as " .. dtype .. " stores it, and no other does", function()
        local rope, largest = rl.rope { head_dim = 2 }, LARGEST[dtype]
        for _, sign in ipairs { 1, -1 } do
          local x = full(sign * 0.99 * largest, "f32")
          local want = rope:reference(x)
          local got = want:to { dtype = dtype }
          assert.is_true(rope:check(x, got).ok)
          assert.is_true(rl.compare(got, want, { ulps = 1 }).ok)
          assert.is_false(rl.compare(got, -want, { ulps = 1 }).ok)
          local beyond = full(2 * sign * largest, "f64"):to { dtype = dtype }
          assert.is_false(rl.compare(beyond, full(sign * largest / 2, "f64"), { ulps = 1 }).ok)
          assert.is_false(rl.compare(beyond, full(2 * sign * largest, "f64"), { atol = 0 }).ok)
          assert.is_false(rope:check(x / 2, got).ok)
        end
      end)
    end
  end)
end
