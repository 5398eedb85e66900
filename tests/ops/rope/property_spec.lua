-- ROPELAB_PROPERTY_CASES and ROPELAB_PROPERTY_SEED set the number of cases and the first seed.
local IMPLS = require("support.rope_cases").IMPLS
local devices = require "support.devices"
local draw = require "ropelab.ops.rope.conform.draw"
local rl = require "ropelab"
local support = require "support"

-- What it takes to reach the most heads for each thread on a large GPU, and threads on a CPU.
local LARGE_ELEMENTS = { cuda = 9e6, cpu = 1e5 }
local MAX_FAILURES = 5

local COUNT = support.setting("ROPELAB_PROPERTY_CASES", 300, 1)
local FIRST = support.setting("ROPELAB_PROPERTY_SEED", 1, 0)

local function draw_any(seed, large_elements)
  return draw(seed, large_elements, seed % 3 == 0 and "axes" or nil)
end

for device, title in devices.each "random RoPE calls" do
  describe(title, function()
    for _, impl in ipairs(IMPLS) do
      it(("are right in %s, for seeds %d to %d"):format(impl, FIRST, FIRST + COUNT - 1), function()
        local failures = {}
        for seed = FIRST, FIRST + COUNT - 1 do
          local case = draw_any(seed, LARGE_ELEMENTS[device])
          local verdict = rl.conform(impl, { device = device, case = case })
          assert.is_true(not verdict.ok or verdict.count > 0)
          failures[#failures + 1] = not verdict.ok and ("seed %d: %s"):format(seed, verdict) or nil
          if #failures == MAX_FAILURES then
            break
          end
        end
        assert(#failures == 0, table.concat(failures, "\n\n"))
      end)
    end
  end)
end

describe("drawing a random call", function()
  it("depends on the seed alone", function()
    local first = draw(7, 1000)
    assert.not_same(first.plan, draw(8, 1000).plan)
    assert.same(first, draw(7, 1000))
  end)

  it("reaches every option of a plan, and every way to place tokens", function()
    local plans, places = {}, {}
    for seed = 1, 300 do
      local case = draw_any(seed, 1000)
      for key in pairs(case.plan) do
        plans[key] = true
      end
      for key in pairs(case.call) do
        places[key] = true
      end
    end
    assert.same(require("ropelab.ops.rope.plan").OPTIONS, plans)
    assert.same(require("ropelab.ops.rope.call").PLACES, places)
  end)
end)
