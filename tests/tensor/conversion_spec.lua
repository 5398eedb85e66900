local devices = require "support.devices"
local rl = require "ropelab"

local FORMATS = { f16 = { fraction = 10, exponent = 5 }, bf16 = { fraction = 7, exponent = 8 } }

-- The value of a bit pattern without its sign. That of infinity reads as the next power of two.
local function decode(format, pattern)
  local unit, bias = 2 ^ format.fraction, 2 ^ (format.exponent - 1) - 1
  local exponent, fraction = math.floor(pattern / unit), pattern % unit
  local significand = exponent > 0 and unit + fraction or fraction
  return math.ldexp(significand, math.max(exponent, 1) - bias - format.fraction)
end

-- Every finite value, every tie between neighbours, and a point just to each side of each tie.
local function rounding_cases(format, nudge)
  local infinity, inputs, answers = (2 ^ format.exponent - 1) * 2 ^ format.fraction, {}, {}
  local function add(input, answer)
    inputs[#inputs + 1], answers[#answers + 1] = input, answer
  end
  for pattern = 0, infinity - 1 do
    local below, above = decode(format, pattern), decode(format, pattern + 1)
    local tie, step = (below + above) / 2, (above - below) * nudge
    above = pattern + 1 == infinity and math.huge or above
    add(below, below)
    add(tie - step, below)
    add(tie, pattern % 2 == 0 and below or above)
    add(tie + step, above)
  end
  add(math.huge, math.huge)
  add(0 / 0, 0 / 0)
  return inputs, answers
end

for device, title in devices.each "conversion" do
  describe(title, function()
    for _, dtype in ipairs { "f16", "bf16" } do
      -- The f64 nudge is lost in f32, so it catches rounding twice.
      for _, source in ipairs { { "f32", 2 ^ -13 }, { "f64", 2 ^ -40 } } do
        it(("rounds %s to the nearest even %s, and back"):format(source[1], dtype), function()
          local inputs, answers = rounding_cases(FORMATS[dtype], source[2])
          local options = { dtype = source[1], device = device }
          local x, want = rl.tensor(inputs, options), rl.tensor(answers, options)
          for _, sign in ipairs { 1, -1 } do
            local got = (x * sign):to({ dtype = dtype }):to { dtype = source[1] }
            assert.close(got, want * sign, { atol = 0, equal_nan = true })
          end
        end)
      end

      it("keeps the sign of a zero in " .. dtype, function()
        local zero = rl.tensor(-1e-60, { dtype = "f64", device = device }):to { dtype = dtype }
        assert.equal(-math.huge, 1 / zero:get())
      end)
    end

    it("truncates and saturates into integers", function()
      local x = rl.tensor({ 1.7, -1.7, 1e30, -1e30, 0 / 0 }, { device = device })
      assert.same({ 1, -1, 2 ^ 31 - 1, -2 ^ 31, 0 }, x:to({ dtype = "i32" }):totable())
      local wide = rl.tensor({ 2 ^ 32 + 3 }, { dtype = "i64", device = device })
      assert.same({ 2 ^ 31 - 1 }, wide:to({ dtype = "i32" }):totable())
    end)
  end)
end
