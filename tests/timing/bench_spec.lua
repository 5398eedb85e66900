local devices = require "support.devices"
local has_warning = require "timing.has_warning"
local refuses = require "support.refuses"
local rl = require "ropelab"

local function copy(x, y)
  y:copy(x)
end

for device, title in devices.each "bench" do
  local graph = device == "cuda" and "graph" or nil
  for _, mode in ipairs { "steady", "cold", "warm", "wall", graph } do
    describe(("%s in %s mode"):format(title, mode), function()
      local function bench(run, args, bytes)
        return rl.bench(run, { args = args, mode = mode, bytes = bytes, budget_us = 2000 })
      end

      local function pair()
        return { rl.rand({ 1024 }, { device = device }), rl.zeros({ 1024 }, { device = device }) }
      end

      it("gives figures that follow from its samples", function()
        local t = bench(copy, pair(), 8192)
        assert.equal(mode, t.mode)
        assert.matches(device, t.device)
        assert.is_true(#t.samples >= 3)
        assert.equal(math.min(unpack(t.samples)), t.min_us)
        assert.equal(math.max(unpack(t.samples)), t:quantile(1))
        assert.equal(t:quantile(0.5), t.median_us)
        assert.is_true(0 < t.low_us and t.low_us <= t.median_us and t.median_us <= t.high_us)
        assert.near(8192 / (t.median_us * 1e-6) / 1e9, t.gbps, 1e-6)
        assert.is_nil(t.tflops)
        assert.is_true(t.floor_us > 0)
        assert.equal(t.copy_us / t.median_us, t.copy_ratio)
        assert.matches("floor .* us, same%-size copy .* us", tostring(t))
        assert.matches("us .* GB/s %(" .. mode, tostring(t))
      end)

      it("leaves the arguments unchanged", function()
        local args = pair()
        bench(copy, args)
        assert.equal(0, args[2]:abs():max())
      end)

      it("frees its copies without the collector", function()
        local args = pair()
        collectgarbage()
        local before = rl.memory_in_use()
        bench(copy, args)
        assert.is_true(rl.memory_in_use() <= before)
      end)

      it("times a function that makes temporaries", function()
        local t = bench(function(x, y)
          y:copy(x * x + x)
        end, pair())
        assert.is_true(t.median_us > 0)
      end)

      it("passes on an error from any stage, and works afterwards", function()
        for _, fails_at in ipairs { 1, 2, 4 } do
          local calls = 0
          local function breaking(x, y)
            y:copy(x)
            calls = calls + 1
            assert(calls < fails_at, "broke")
          end
          local options = { args = pair(), mode = mode, budget_us = 1 }
          local ok, failure = pcall(rl.bench, breaking, options)
          -- On a slow enough device one call fills a graph, and the fourth is never made.
          assert.is_true(calls >= math.min(fails_at, 2))
          assert.equal(calls < fails_at, ok)
          assert.is_true(ok or tostring(failure):find "broke" ~= nil)
        end
        assert.is_true(bench(copy, pair()).median_us > 0)
      end)

      it("never reads less than a spin lasts", function()
        local t = rl.bench(function()
          rl.spin(200, { device = device })
        end, { mode = mode, device = device, budget_us = 2000 })
        assert.is_true(t.min_us >= 190)
      end)
    end)
  end

  describe(title .. " in steady mode", function()
    it("rotates through copies that keep strides, aliasing and other values", function()
      local base, seen, count = rl.zeros({ 8, 6 }, { device = device }), {}, 0
      local t = rl.bench(function(x, views, n)
        assert(n == 7 and views[1].strides[1] == 1 and views[1].strides[2] == 6)
        if count == 0 then -- the first call is never captured, so it may read
          x:set(2, 3, 5)
          assert(views[1]:get(3, 2) == 5)
        end
        x:fill(1)
        count, seen[x] = count + (seen[x] and 0 or 1), true
      end, { args = { base, { base:transpose(1, 2) }, 7 }, budget_us = 2000 })
      assert.equal("steady", t.mode)
      assert.is_true(count > 1)
      assert.is_true(has_warning(t, "cached"))
      assert.is_false(has_warning(t, "outside_args"))
    end)

    it("warns of a large tensor that is not in args", function()
      local outside = rl.zeros({ 2 ^ 18 }, { device = device })
      local t = rl.bench(function(x)
        outside:copy(x)
      end, { args = { rl.zeros({ 1 }, { device = device }) }, budget_us = 2000 })
      assert.is_true(has_warning(t, "outside_args"))
    end)
  end)
end

describe("bench", function()
  it("is cold without args, on the device that the function uses", function()
    local x = rl.zeros({ 16 }, { device = "cpu" })
    local t = rl.bench(function()
      x:fill(1)
    end, { flops = 1e6, budget_us = 1000 })
    assert.same({ "cold", "cpu" }, { t.mode, t.device })
    assert.near(1 / t.median_us, t.tflops, 1e-9)
  end)

  it("refuses a graph with no work in it #cuda", function()
    assert.error_matches(function()
      rl.bench(function() end, { mode = "steady", device = "cuda" })
    end, "gave the GPU no work")
  end)

  it("refuses to time GPU work by the CPU's clock #cuda", function()
    local x = rl.zeros({ 16 }, { device = "cuda" })
    assert.error_matches(function()
      rl.bench(function()
        x:fill(1)
      end, { device = "cpu" })
    end, "works on cuda:0 but is timed on cpu")
  end)

  it("names a bad argument at the caller's line", function()
    local function nothing() end
    for message, call in pairs {
      ["the first argument must be a function"] = { 3 },
      ['unknown option "byte"; did you mean "bytes"'] = { nothing, { byte = 1 } },
      ["mode must be one of"] = { nothing, { mode = "hot" } },
      ["args must be a list"] = { nothing, { args = rl.zeros { 1 } } },
      ["bytes must be a finite number"] = { nothing, { bytes = -1 } },
      ["budget_us must be a positive number"] = { nothing, { budget_us = 0 } },
    } do
      refuses("rl.bench: " .. message, function()
        rl.bench(call[1], call[2])
      end)
    end
  end)
end)
