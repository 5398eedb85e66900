local devices = require "support.devices"
local mismatches = require "ropelab.check.mismatches"
local refuses = require "support.refuses"
local rl = require "ropelab"
local verdicts = require "ropelab.check.verdict"

for device, title in devices.each "rl.compare" do
  describe(title, function()
    local function tensor(values, dtype)
      return rl.tensor(values, { dtype = dtype, device = device })
    end

    local function compare(got, want, options)
      return rl.compare(tensor(got), tensor(want), options)
    end

    it("allows atol + rtol * |want|, and no more", function()
      local options = { atol = 1, rtol = 0.5 }
      assert.is_true(compare({ -7, -1 }, { -4, -4 }, options).ok)
      assert.equal(2, compare({ -7.01, -0.99 }, { -4, -4 }, options).mismatches)
      assert.is_false(compare({ 1e-9 }, { 0 }, { rtol = 1 }).ok)
    end)

    it("takes its defaults from the dtype of got", function()
      local want = tensor({ 1.01 }, "f64")
      assert.is_true(rl.compare(tensor({ 1 }, "bf16"), want).ok)
      assert.is_false(rl.compare(tensor({ 1 }, "f16"), want).ok)
      assert.is_true(compare({ 1e-5 }, { 2e-6 }).ok)
      assert.is_false(compare({ 2e-5 }, { 0 }).ok)
    end)

    it("describes the element that is furthest outside its allowance", function()
      local got = tensor({ { 1, 110 }, { 3, 4 } }):transpose(1, 2)
      local verdict = rl.compare(got, tensor { { 1, 2 }, { 100, 4 } }, { rtol = 0.01 })
      assert.same({ false, 4, 2 }, { verdict.ok, verdict.count, verdict.mismatches })
      assert.same({ 10, 2 ^ 22 }, { verdict.max_abs, verdict.max_ulp })
      assert.same(
        { { 1, 2 }, 3, 2 },
        { verdict.worst.index, verdict.worst.got, verdict.worst.want }
      )
      assert.matches(
        "^FAILED: 2 of 4 elements.*worst at %[1, 2%]: got 3, want 2",
        tostring(verdict)
      )
      assert.matches("^ok: 4 elements", tostring(rl.compare(got, got)))
    end)

    it("finds single bad elements among many, and names the first of equals", function()
      local want = rl.zeros({ 100003 }, { device = device })
      local verdict = rl.compare(want:clone():set(100003, 1):set(60001, 1), want)
      assert.same({ 100003, 2 }, { verdict.count, verdict.mismatches })
      assert.same({ 60001 }, verdict.worst.index)
    end)

    it("passes NaN only against NaN, and only when asked", function()
      assert.is_false(compare({ 0 / 0 }, { 0 / 0 }).ok)
      assert.is_true(compare({ 0 / 0 }, { 0 / 0 }, { equal_nan = true }).ok)
      assert.equal(
        2,
        compare({ 0 / 0, 1 }, { 1, 0 / 0 }, { atol = 9, equal_nan = true }).mismatches
      )
    end)

    it("passes infinity only against itself", function()
      assert.is_true(compare({ 1 / 0 }, { 1 / 0 }).ok)
      local verdict = compare({ 1, -1 / 0 }, { 1 / 0, 1 / 0 }, { rtol = 1 })
      assert.same({ 2, 0 }, { verdict.mismatches, verdict.worst.allowed })
    end)

    it("tells integers apart past 2^53", function()
      local large = tensor({ 2 ^ 53 }, "i64")
      assert.is_false(rl.compare(large + 1, large).ok)
    end)

    it("fails when there is nothing to compare", function()
      assert.is_false(compare({}, {}).ok)
    end)

    it("allows ulps of got's dtype, at the size of want", function()
      local got, want = tensor({ 1 + 2 ^ -6, 256 + 4 }, "bf16"), tensor({ 1, 256 }, "f64")
      assert.equal(2, rl.compare(got, want, { ulps = 1.9 }).mismatches)
      assert.matches("ok: 2 elements within 2 ulp;", tostring(rl.compare(got, want, { ulps = 2 })))
      local verdict = rl.compare(got, want, { ulps = 1, atol = 1 })
      assert.same({ 1, 3 }, { verdict.mismatches, verdict.worst.allowed })
      assert.equal("atol 1 + rtol 0 + 1 ulp", verdict.criterion)
    end)

    it("broadcasts a tensor as atol, of any dtype and from any device", function()
      local got, want = tensor { { 1, 2 }, { 3, 4 } }, tensor { { 2, 2 }, { 2, 2 } }
      local atol = rl.tensor({ { 1 }, { 2 } }, { dtype = "i32", device = "cpu" })
      assert.is_true(rl.compare(got, want, { atol = atol }).ok)
      local verdict = rl.compare(got, want, { atol = tensor { 1, 0.5 }, rtol = 0.25 })
      assert.same({ index = { 2, 2 }, got = 4, want = 2, allowed = 1, share = 2 }, verdict.worst)
      assert.same(
        { 1, "each element's atol + rtol 0.25" },
        { verdict.mismatches, verdict.criterion }
      )
    end)

    it("never passes an element whose atol is NaN or negative", function()
      for _, bad in ipairs { 0 / 0, -1e-30, -math.huge } do
        local verdict = compare({ 1, 2 }, { 1.5, 2 }, { atol = tensor { 1, bad }, rtol = 1 })
        assert.same({ false, 1, { 2 } }, { verdict.ok, verdict.mismatches, verdict.worst.index })
        assert.same({ 0.5, math.huge }, { verdict.max_abs, verdict.worst.share })
      end
    end)

    it("locates the mismatches under a tensor as atol", function()
      local got, want = tensor { { 1, 1, 1 }, { 0, 1, 1 } }, tensor { { 0, 0, 0 }, { 0, 0, 0 } }
      local text = mismatches.describe(got, want, { atol = tensor { 0, 1, 1 } })
      assert.matches("within [1, 1] of shape [2, 3]", text, 1, true)
      assert.matches("with\n%s+%[1, 1%]: got 1, want 0$", text)
    end)

    it("shows a NaN as one, whatever its bits", function()
      local poison = tensor({ -1 }, "i64"):bitcast "f64"
      local verdict = rl.compare(poison, poison, { atol = poison })
      assert.matches("got nan, want nan", tostring(verdict))
    end)

    it("has warnings, which print and which a merge joins", function()
      local first, second = compare({ 1 }, { 1 }), compare({ 1 }, { 1 })
      assert.same({}, first.warnings)
      first.warnings, second.warnings = { "loose" }, { "loose", "short" }
      local merged = verdicts.merge { first, second }
      assert.same({ true, { "loose", "short" } }, { merged.ok, merged.warnings })
      assert.matches("\n  warning: loose\n  warning: short$", tostring(merged))
    end)

    it("refuses bad arguments by name", function()
      local x = tensor { 1, 2 }
      for _, row in ipairs {
        { "want must be a tensor", { 1, 2 } },
        { "must have one shape", tensor { 1 } },
        { "name the tolerances", x, { 1e-5, 1e-3 } },
        { "unknown option", x, { tol = 1 } },
        { "ulps must be a finite number of at least 0", x, { ulps = -1 } },
        { "or a tensor, got a table", x, { atol = { 1, 2 } } },
        { "[3] cannot be broadcast to [2]", x, { atol = tensor { 1, 2, 3 } } },
        { "rtol must be a finite number", x, { rtol = 0 / 0 } },
      } do
        refuses(row[1], function()
          rl.compare(x, row[2], row[3])
        end)
      end
    end)
  end)
end
