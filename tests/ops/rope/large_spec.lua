local cases = require "support.rope_cases"
local rl = require "ropelab"

describe("RoPE past 2^31 elements #cuda #large", function()
  local rope = rl.rope { head_dim = 128 }

  local function require_gigabytes(needed)
    if rl.devices()[2].memory_bytes < needed * 2 ^ 30 then
      pending(("needs a GPU with %d GB"):format(needed))
    end
  end

  after_each(function()
    collectgarbage()
  end)

  for _, impl in ipairs(cases.IMPLS) do
    local arithmetic = cases.ARITHMETIC[impl]

    it(impl .. " is right to the last row", function()
      require_gigabytes(impl == "unfused" and 30 or 11)
      local x = rl.randn({ 1, 524290, 32, 128 }, { dtype = "bf16", device = "cuda", seed = 1 })
      local y = rope:forward(x, { impl = impl, out = x:clone():fill(0 / 0) })
      local verdict = rope:check(x, y, { arithmetic = arithmetic })
      assert.is_true(verdict.ok, tostring(verdict))
      assert.equal(524290 * 32 * 128, verdict.count)
      local function tail(tensor)
        return tensor:narrow(2, 524287, 4):to { device = "cpu" }
      end
      assert.rope_matches(rope, tail(x), tail(y), { arithmetic = arithmetic, offset = 524286 })
      x:free()
      y:free()
    end)

    it(impl .. " rotates a view whose offsets pass 2^31, and leaves its neighbours", function()
      require_gigabytes(impl == "unfused" and 20 or 11)
      local qkv = rl.randn({ 1, 99866, 3, 56, 128 }, { dtype = "f16", device = "cuda", seed = 1 })
      local before = qkv:clone()
      local q = rope:forward(qkv:select(3, 1), { impl = impl, inplace = true })
      assert.rope_matches(rope, before:select(3, 1), q, { arithmetic = arithmetic })
      cases.assert_equal(qkv:narrow(3, 2, 2), before:narrow(3, 2, 2))
    end)
  end
end)
