local devices = require "support.devices"
local merge = require("ropelab.base.tables").merge
local planted = require "support.planted_faults"
local support = require "support"

-- A round plants every kind of fault once. 40 rounds judge 1,000 right outputs in each arithmetic.
local ROUNDS = support.setting("ROPELAB_EXPLAIN_ROUNDS", 1, 1)
local MOST_TOKENS = ROUNDS > 1 and 4096 or 256
local ARITHMETICS = { "exact", "f32", "bf16" }

-- The loosest name that `auto` may give, and those that are tighter.
local ACCEPTED = {
  exact = { exact = true },
  f32 = { exact = true, f32_angles = true },
  fast_math = { exact = true, f32_angles = true, fast_math = true },
  bf16 = { exact = true, f32_angles = true, dtype = true },
  -- At far positions, what fast math allows an angle can cover f16's rounding.
  f16 = { exact = true, f32_angles = true, fast_math = true, dtype = true },
}

for device, title in devices.each "rope:explain on drawn calls" do
  describe(title, function()
    it("names nine in ten of the faults that show, and misnames none", function()
      local counts = { named = 0, unnamed = 0, misnamed = 0, ambiguous = 0, hidden = 0 }
      local stories = {}
      for round = 1, ROUNDS do
        for i, kind in ipairs(planted.KINDS) do
          local arithmetic = ARITHMETICS[(round + i) % #ARITHMETICS + 1]
          local setup = { device = device, arithmetic = arithmetic, most_tokens = MOST_TOKENS }
          local grade, story = planted.try(kind, setup, 1000 * round + i)
          counts[grade] = counts[grade] + 1
          stories[#stories + 1] = grade == "misnamed" and story or nil
        end
      end
      if ROUNDS > 1 then
        print(require("ropelab.base.json").encode(counts))
      end
      assert.equal("", table.concat(stories, "\n\n"))
      assert.is_true(counts.named >= 0.9 * (counts.named + counts.unnamed))
      assert.is_true(counts.named >= 0.8 * ROUNDS * #planted.KINDS)
    end)

    for _, arithmetic in ipairs { "exact", "f32", "fast_math", "bf16", "f16" } do
      it("passes right outputs under auto, in " .. arithmetic, function()
        for seed = 1, ROUNDS > 1 and 25 * ROUNDS or 8 do
          local setup = { device = device, arithmetic = arithmetic, most_tokens = MOST_TOKENS }
          local rope, x, y, call = planted.right(setup, seed)
          local found = rope:explain(x, y, merge(call, { arithmetic = "auto" }))
          local story = ("seed %d\n%s\n%s"):format(seed, rope, found)
          assert.is_true(found.ok and found.cause == "correct", story)
          assert.is_true(ACCEPTED[arithmetic][found.arithmetic], story)
          assert.is_true(rope:check(x, y, merge(call, { arithmetic = found.arithmetic })).ok, story)
        end
      end)
    end
  end)
end
