local devices = require "support.devices"
local limits = require "ropelab.timing.limits"
local rl = require "ropelab"
local roofline = require "ropelab.timing.roofline"
local saved = require "report.saved"
local support = require "support"

describe("a roofline of 2000 GB/s, and of 50 or 600 TFLOP/s", function()
  before_each(function()
    stub(limits, "memory_gbps", 2000)
    stub(limits, "peak_tflops", function(_, kind)
      return kind == "mma" and 600 or 50
    end)
  end)
  after_each(function()
    limits.memory_gbps:revert()
    limits.peak_tflops:revert()
  end)

  local function place(tflops, bytes, dtype, device_id)
    local t, args = { tflops = tflops }, { rl.zeros({ 1 }, { dtype = dtype, device = "cpu" }) }
    roofline(t, { args = args, flops = 1000, bytes = bytes }, device_id or 0)
    return { t.bound, t.roof_ratio, t.peak_kind, t.intensity }
  end

  it("takes the lower ceiling, of the arithmetic that applies", function()
    assert.same({ "memory", 0.5, "fma", 10 }, place(10, 100, "f32"))
    assert.same({ "compute", 0.2, "fma", 100 }, place(10, 10, "f32"))
    assert.same({ "compute", 0.2, "fma" }, place(10, nil, "f32"))
    assert.same({ "memory", 0.05, "mma", 100 }, place(10, 10, "bf16"))
    assert.same({ "compute", 0.5, "mma", 1000 }, place(300, 1, "f32"))
    assert.same({ "compute", 0.2, "fma", 100 }, place(10, 10, "bf16", -1))
  end)

  it("is left out if a ceiling cannot be measured", function()
    limits.memory_gbps.returns(nil)
    assert.same({}, place(10, 100, "f32"))
  end)

  it("is in every format, with each row where its figures put it", function()
    local results = rl.sweep {
      grid = { flops = { 1e3, 1e5 } },
      case = function(p)
        return { impls = { ["<mine>"] = os.time }, bytes = 1e3, flops = p.flops }
      end,
      device = "cpu",
      mode = "warm",
      budget_us = 100,
    }
    results.rows[1].tflops, results.rows[2].tflops = 2, 50 -- both on the roof
    support.with_folder({}, function(folder)
      support.write(folder .. "/saved", saved.text { results })
      local function render(format)
        rl.load_results(folder .. "/saved"):print { format = format, file = folder .. "/report" }
        return support.read(folder .. "/report")
      end
      for _, format in ipairs { "table", "markdown", "plot", "html", "csv", "json" } do
        assert.matches("memory.*compute", render(format))
      end
      for _, format in ipairs { "svg", "html" } do
        local chart = render(format):match "FLOP/byte.*"
        local x0, y0, x1, y1 = chart:match 'd="M(%S+) (%S+)L(%S+) (%S+)H'
        local place_of = 'd="M([%d.]+) ([%d.]+)m[^<]*<title>&lt;mine&gt; at flops=%s: '
        local x, y = chart:match(place_of:gsub("%%s", "1000"), nil)
        assert.near(y0 + (y1 - y0) * (x - x0) / (x1 - x0), tonumber(y), 0.3)
        x, y = chart:match(place_of:gsub("%%s", "100000"), nil)
        assert.is_true(y == y1 and tonumber(x) > tonumber(x1))
      end
    end)
  end)
end)

for device, title in devices.each "measured ceilings" do
  describe(title, function()
    it("come with flops, and only then", function()
      for _, dtype in ipairs { "f32", "bf16" } do
        local x = rl.zeros({ 64 }, { dtype = dtype, device = device })
        local options = { args = { x }, bytes = 256, mode = "warm", budget_us = 100 }
        assert.is_nil(rl.bench(x.abs, options).peak_tflops)
        options.flops = 64
        local t = rl.bench(x.abs, options)
        assert.equal(device ~= "cpu" and dtype == "bf16" and "mma" or "fma", t.peak_kind)
        -- No processor does so many operations a cycle at 4 GHz, as one would seem to if the
        -- compiler had dropped the work.
        local processors = require("ropelab.base.device").describe(device).processors
        local most = processors * (t.peak_kind == "mma" and 16384 or 256) * 4e-3
        assert.is_true(t.peak_tflops > 0 and t.peak_tflops < most and t.peak_gbps > 0)
        assert.matches("%% of the %a+ roof: ", tostring(t))
      end
    end)
  end)
end
