local bound = require "ropelab.check.bound"
local devices = require "support.devices"
local helpers = require "check.bound.helpers"
local refuses = require "support.refuses"
local rl = require "ropelab"

local INF, NAN = math.huge, 0 / 0
local expect, judge = helpers.expect, helpers.judge

for device, title in devices.each "judging by a bound" do
  describe(title, function()
    local function tensor(values, dtype)
      return rl.tensor(values, { dtype = dtype, device = device })
    end

    local function exactly(values, dtype)
      return expect(function(t)
        return t.x
      end, { x = tensor(values, dtype) })
    end

    -- The wanted value, the output's dtype, outputs that are right, and outputs that are wrong.
    for _, case in ipairs {
      { 1, "bf16", { 1 }, { 1 - 2 ^ -8, 1 + 2 ^ -7, NAN } },
      { 1 + 2 ^ -8, "bf16", { 1, 1 + 2 ^ -7 }, { 1 - 2 ^ -8 } },
      { 1 + 2 ^ -8 + 2 ^ -20, "bf16", { 1 + 2 ^ -7 }, { 1 } },
      { 2.4 * 2 ^ -24, "f16", { 2 ^ -23 }, { 0, 3 * 2 ^ -24 } },
      { 65519, "f16", { 65504 }, { INF } },
      { -70000, "f16", { -INF }, { -65504, INF } },
      { -INF, "f32", { -INF }, { -3e38, INF, NAN } },
      { 1000, "f8e4m3", { 448 }, { 416, NAN } },
      { -INF, "f8e5m2", { -57344 }, { 0 } },
      { 2.5, "i8", { 2, 3 }, { 1, 4 } },
      { 2.6, "i8", { 3 }, { 2 } },
      { 300, "i8", { 127 }, { 126, 44 } },
    } do
      local want, dtype, right, wrong = unpack(case)
      it(("takes only a nearest %s for %.9g"):format(dtype, want), function()
        for ok, outputs in pairs { [true] = right, [false] = wrong } do
          for _, got in ipairs(outputs) do
            assert.equal(ok, judge(tensor({ got }, dtype), exactly { want }).ok, got)
          end
        end
      end)
    end

    it("wants integers equal, also past 2^53", function()
      local large = tensor({ 2 ^ 53 }, "i64") * 4
      local expected = expect(function(t)
        return t.x + 1
      end, { x = large })
      assert.is_true(judge(large + 1, expected).ok)
      assert.is_false(judge(large, expected).ok)
    end)

    it("does not pass an empty output", function()
      assert.matches("no elements to compare", tostring(judge(tensor {}, exactly {})))
    end)

    it("says where the mismatches lie", function()
      local verdict = judge(tensor { { 1, 2 }, { 3, 5 } }, exactly { { 1, 2 }, { 3, 4 } })
      assert.equal("the bound for exact arithmetic", verdict.criterion)
      assert.matches("lie within [2, 2]", verdict.where, 1, true)
      assert.matches("[2, 2]: got 5, want 4", tostring(verdict), 1, true)
    end)

    it("blames the reference for a NaN that the kernel does not share", function()
      refuses("the reference gives NaN for 1 of 2 elements", function()
        bound.judge("check", tensor { 1, 2 }, exactly { 1, NAN })
      end)
      local verdict = judge(tensor { 1, NAN }, exactly { 1, NAN })
      assert.is_true(verdict.ok)
      assert.matches("both give NaN for 1 of 2", verdict.warnings[1])
    end)

    it("calls a bound vacuous if zeros would pass, unless zeros are right", function()
      local x = tensor { 1, 2 }
      local wide = expect(function(t)
        return (t.x + 1e9) - 1e9
      end, { x = x })
      assert.is_true(judge(x, wide).vacuous)
      assert.matches("zeros would pass", judge(x, wide).warnings[1])
      local infinite = expect(function(t)
        return 1 / (t.x * 3 - t.x * 3)
      end, { x = x })
      assert.is_true(judge(x, infinite).ok and judge(x, infinite).vacuous)
      assert.matches("infinite for 2 of 2", judge(x, infinite).warnings[1])
      assert.is_false(judge(tensor { NAN, 1 }, infinite).ok)
      local zeros = expect(function(t)
        return t.x - t.x
      end, { x = x })
      assert.is_false(judge(x * 0, zeros).vacuous)
      assert.same({}, judge(x * 0, zeros).warnings)
    end)

    for _, dtype in ipairs { "f32", "bf16", "f8e4m3" } do
      it("wants the bits kept of what is left alone in " .. dtype, function()
        local before = tensor({ { 1, -1 / INF, NAN }, { 4, -1 / INF, 6 } }, dtype)
        local expected = expect(function(t)
          t.x:select(1, 2):fill(0)
          return t.x
        end, { x = before })
        local function after(change)
          local got = before:clone()
          got:select(1, 2):fill(0)
          change(got)
          return judge(got, expected, before)
        end
        assert.equal("ok", tostring(after(tostring)):match "^%a+")
        assert.same({}, after(tostring).warnings)
        for column = 1, 3 do
          local verdict = after(function(got)
            got:set(1, column, 0)
          end)
          assert.same({ 1, { 1, column } }, { verdict.mismatches, verdict.worst.index })
          assert.matches("did not keep their bits", verdict.warnings[1])
        end
        local other_nan = after(function(got)
          local bytes = got:bitcast "u8"
          local top = bytes.shape[2]
          bytes:set(1, top, (bytes:get(1, top) + 128) % 256)
        end)
        assert.equal(1, other_nan.mismatches)
      end)
    end
  end)
end
