-- The dtypes of one byte.
local devices = require "support.devices"
local refuses = require "support.refuses"
local rl = require "ropelab"

local DATA = os.getenv "ROPELAB_TEST_DATA" or ""
local EXACTLY = { atol = 0, equal_nan = true }

local FP8 = {
  e4m3 = { fraction = 3, bias = 7, last = 0x7e, most = 448, beyond = { 0 / 0 } },
  e5m2 = { fraction = 2, bias = 15, last = 0x7b, most = 57344, beyond = { 1 / 0, 0 / 0 } },
}

local function decode(format, code)
  if code > format.last then
    return format.beyond[code - format.last] or 0 / 0
  end
  local unit = 2 ^ format.fraction
  local exponent, fraction = math.floor(code / unit), code % unit
  local steps = exponent > 0 and unit + fraction or fraction
  return math.ldexp(steps, math.max(exponent, 1) - format.bias - format.fraction)
end

for device, title in devices.each "a dtype of one byte" do
  describe(title, function()
    local function tensor(values, dtype)
      return rl.tensor(values, { dtype = dtype, device = device })
    end

    for name, format in pairs(FP8) do
      local function encode(x)
        return x:to({ dtype = name }):bitcast "u8"
      end

      it("decodes every code of " .. name, function()
        local want = {}
        for code = 0, 127 do
          want[code + 1], want[code + 129] = decode(format, code), -decode(format, code)
        end
        local all = rl.arange(256, { dtype = "u8", device = device }):bitcast(name)
        assert.close(all:to { dtype = "f32" }, tensor(want), EXACTLY)
        assert.equal(-math.huge, 1 / all:get(129))
      end)

      -- The nudge is lost in f32, so it catches rounding twice.
      it("rounds once to the nearest even " .. name, function()
        local inputs, codes = {}, {}
        for code = 0, format.last - 1 do
          local tie = (decode(format, code) + decode(format, code + 1)) / 2
          inputs[code + 1] = { decode(format, code), tie * (1 - 2 ^ -40), tie, tie * (1 + 2 ^ -40) }
          codes[code + 1] = { code, code, code + code % 2, code + 1 }
        end
        assert.close(encode(tensor(inputs, "f64")), tensor(codes, "u8"))
        assert.close(encode(-tensor(inputs, "f64")), tensor(codes, "u8") + 128)
      end)

      it("saturates " .. name .. ", and has one code for NaN", function()
        local x, last = tensor { format.most, 1e30, 1 / 0, -1 / 0, 0 / 0, -(0 / 0) }, format.last
        assert.same({ last, last, last, last + 128, 0x7f, 0x7f }, encode(x):totable())
      end)

      it("agrees with PyTorch and ml_dtypes on " .. name, function()
        if DATA == "" then
          pending "needs ROPELAB_TEST_DATA"
        end
        local t = rl.load(("%s/fp8/%s.safetensors"):format(DATA, name), { device = device })
        local all = rl.arange(256, { dtype = "u8", device = device }):bitcast(name)
        assert.close(all:to { dtype = "f32" }, t.values, EXACTLY)
        assert.close(encode(t.x), rl.where(t.x:ne(t.x), 0x7f, t.codes))
        local scaled = t.k:to { dtype = "f32" } / t.k_scale:reshape { -1, 1 }
        assert.close(encode(scaled), t.k_codes)
      end)

      it("moves " .. name .. " bit for bit, but does no arithmetic in it", function()
        local codes = tensor({ 0x7c, 0xff, 0x80 }, "u8")
        local x = codes:bitcast(name)
        assert.close(rl.where(tensor(true), x, 0):bitcast "u8", codes)
        assert.close(rl.cat({ x }):index_select(1, tensor({ 0, 1, 2 }, "i32")):bitcast "u8", codes)
        for _, row in ipairs {
          { getmetatable(x).__mul, x, 2 },
          { getmetatable(x).__add, tensor(1), x },
          { x.abs, x },
          { x.matmul, x, x },
          { rl.cat, { x, tensor { 1 } } },
        } do
          refuses(name .. " has no arithmetic or promotion; convert it first", function()
            row[1](unpack(row, 2))
          end)
        end
      end)
    end

    it("is bool for booleans", function()
      local mask = tensor { { true, false }, { false, true } }
      assert.same({ "bool", { { 1, 0 }, { 0, 1 } } }, { mask.dtype, mask:totable() })
      assert.equal(3, mask:set(1, 2, true):sum())
      assert.equal("bool", rl.full({ 2 }, false, { device = device }).dtype)
      assert.same({ 0, 1, 1 }, tensor({ 0, 0.25, 0 / 0 }):to({ dtype = "bool" }):totable())
      assert.equal(1, tensor({ 0, 7 }, "u8"):bitcast("bool"):sum())
    end)

    it("has and, or and not for bool", function()
      local a, b = tensor { true, true, false, false }, tensor { true, false, true, false }
      assert.same({ "bool", { 1, 0, 0, 0 } }, { (a * b).dtype, (a * b):totable() })
      assert.same({ 1, 1, 1, 0 }, rl.maximum(a, b):totable())
      assert.same({ 0, 0, 1, 1 }, a:eq(0):totable())
    end)

    it("promotes", function()
      for _, row in ipairs {
        { "bool", "bf16", "bf16" },
        { "bool", "u8", "u8" },
        { "u8", "i8", "i32" },
        { "i8", "i32", "i32" },
        { "u8", "f16", "f16" },
      } do
        assert.equal(row[3], (tensor(1, row[1]) * tensor(1, row[2])).dtype)
        assert.equal(row[3], (tensor(1, row[2]) + tensor(1, row[1])).dtype)
      end
      local byte = tensor(200, "u8")
      assert.same({ 255, 500, -200 }, { (byte + 100):get(), (byte + 300):get(), (byte * -1):get() })
      assert.same({ "i64", "f64" }, { (1 - tensor(true)).dtype, (0.5 * tensor(true)).dtype })
    end)

    it("fills, copies and overlaps by single bytes", function()
      local x = rl.zeros({ 7 }, { dtype = "i8", device = device })
      x:as_strided({ 3 }, { 2 }, 1):fill(-3)
      x:narrow(1, 1, 5):copy(x:narrow(1, 2, 5))
      assert.same({ -3, 0, -3, 0, -3, -3, 0 }, x:totable())
      assert.same({ 0 }, rl.arange(0, { dtype = "u8", device = device }).shape)
      for dtype, range in pairs { bool = { 0, 2 }, i8 = { -128, 128 }, f8e4m3 = { -16, 17 } } do
        local options = { dtype = dtype, device = device, seed = 1 }
        local drawn = rl.randint({ 5000 }, range[1], range[2], options)
        assert.same(range, { drawn:min(), drawn:max() + 1 })
      end
      assert.is_true(rl.rand({ 5000 }, { dtype = "f8e5m2", device = device }):max() < 1)
    end)

    it("prints", function()
      assert.matches("%[1, 0%]$", tostring(tensor { true, false }))
      assert.matches("%[%-128,  127%]$", tostring(tensor({ -128, 127 }, "i8")))
      assert.matches("%[57344,  0.25%]$", tostring(tensor({ 1e9, 0.26 }, "f8e5m2")))
    end)

    it("refuses what it cannot hold or mean", function()
      local mask, class = tensor { true }, getmetatable(tensor(0))
      for _, row in ipairs {
        { "bool cannot be added to bool", class.__add, mask, mask },
        { "bool cannot be subtracted", class.__sub, mask, mask },
        { "bool cannot be negated", class.__unm, mask },
        { "u8 cannot be negated", class.__unm, tensor(1, "u8") },
        { "from 0 to 1, got 2", mask.fill, mask, 2 },
        { "from 0 to 255, got -1", rl.tensor, { -1 }, { dtype = "u8" } },
        { "must be a number, got true", rl.tensor, { 1, true } },
        { "from -128 to 127, got 128", rl.arange, 129, { dtype = "i8" } },
        { "skips integers", rl.randint, { 1 }, 0, 100, { dtype = "f8e4m3" } },
        { "must be a floating one", rl.randn, { 1 }, { dtype = "bool" } },
      } do
        refuses(row[1], function()
          row[2](unpack(row, 3))
        end)
      end
    end)
  end)
end
