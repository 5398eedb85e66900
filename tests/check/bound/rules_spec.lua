local devices = require "support.devices"
local helpers = require "check.bound.helpers"
local rl = require "ropelab"

local INF, KEEP = math.huge, { keep = true }
local expect, judge, tensor = helpers.expect, helpers.judge, helpers.tensor

local function softmax(x)
  local powers = (x - x:max(-1, KEEP)):exp()
  return powers / powers:sum(-1, KEEP):to { dtype = x.dtype }
end

-- Each runs as a reference, and on plain tensors as its own kernel.
local OPERATORS = {
  gelu = function(t)
    return 0.5 * t.x * (1 + (t.x / math.sqrt(2)):erf())
  end,
  tanh_gelu = function(t)
    return 0.5 * t.x * (1 + (math.sqrt(2 / math.pi) * (t.x + 0.044715 * t.x ^ 3)):tanh())
  end,
  swiglu = function(t)
    return t.x / (1 + (-t.x):exp()) * t.w
  end,
  silu_backward = function(t)
    local s = t.x:sigmoid()
    return t.w * s * (1 + t.x * (1 - s))
  end,
  cross_entropy = function(t)
    local shifted = t.x - t.x:max(-1, KEEP)
    local chosen = rl.arange(40, { device = t.x.device }):eq(t.ids:unsqueeze(2))
    return shifted:exp():sum(-1):log() - rl.where(chosen, shifted, 0):sum(-1)
  end,
  attention = function(t)
    local i = rl.arange(12, { device = t.x.device })
    local mask = rl.where(i:le(i:unsqueeze(2)), 0, -INF):to { dtype = t.x.dtype }
    return softmax((t.x:matmul(t.w:transpose(1, 2)) + mask) / math.sqrt(40)):matmul(t.w)
  end,
  rotation = function(t)
    local pairs = rl.arange(40, { dtype = "f32", device = t.x.device })
    local angles = t.ids:unsqueeze(2) * 10000 ^ (-(pairs / 2):floor() / 20)
    return t.x * angles:cos() - t.w * angles:sin()
  end,
  embedding = function(t)
    return t.x:transpose(1, 2):index_select(1, t.ids) * math.sqrt(40)
  end,
}

for device, title in devices.each "the bound" do
  describe(title, function()
    local function inputs(content, dtype)
      return {
        x = helpers.draw({ 12, 40 }, content, dtype, 1, device),
        w = helpers.draw({ 12, 40 }, "ordinary", dtype, 5, device),
        ids = rl.randint({ 12 }, 0, 40, { device = device, seed = 9 }),
      }
    end

    for name, operator in pairs(OPERATORS) do
      it(("holds for %s, and rejects it 0.1%% off"):format(name), function()
        for content in pairs(helpers.CONTENTS) do
          local t = inputs(content, "f32")
          local got, expected = operator(t):to { dtype = "f32" }, expect(operator, t)
          local verdict = judge(got, expected)
          assert(verdict.ok and #verdict.warnings == 0, content .. ": " .. tostring(verdict))
          assert.is_false(content == "ordinary" and judge(got * 1.001, expected).ok)
        end
      end)
    end

    for _, dtype in ipairs { "f16", "bf16" } do
      it("allows a rounding to " .. dtype .. " after each step only if asked", function()
        local t = inputs("ordinary", dtype)
        t.x = t.x * 5
        for _, name in ipairs { "gelu", "swiglu", "silu_backward" } do
          local got = OPERATORS[name](t)
          local verdict =
            judge(got, expect(OPERATORS[name], t, { arithmetic = "dtype", dtype = dtype }))
          assert(verdict.ok, name .. ": " .. tostring(verdict))
          assert.is_false(judge(got, expect(OPERATORS[name], t)).ok)
        end
      end)
    end

    it("allows a stored constant to be rounded to the dtype", function()
      local t = inputs("ordinary", "bf16")
      local function operator(s)
        return s.x:clamp(0.3):to { dtype = "f32" }
      end
      local options = { arithmetic = "dtype", dtype = "bf16" }
      assert.is_true(judge(operator(t), expect(operator, t, options)).ok)
      assert.is_false(judge(operator(t), expect(operator, t)).ok)
    end)

    for dtype, most in pairs { f8e4m3 = 448, i8 = 127 } do
      it("takes either scaling of a quantisation to " .. dtype, function()
        local t = inputs("ordinary", "f32")
        local expected = expect(function(s)
          return (s.x / (s.x:abs():max() / most)):to { dtype = dtype }
        end, t)
        local scale = most / t.x:abs():max()
        assert.is_true(judge((t.x * scale):to { dtype = dtype }, expected).ok)
        local detour = (t.x * scale):to { dtype = "bf16" }
        assert.is_false(judge(detour:to { dtype = dtype }, expected).ok)
      end)
    end
  end)
end

describe("an operand within its error of an edge", function()
  -- 3 * x is 1 to within its error for the first element, and well above it for the second.
  local function bounds(step)
    return expect(function(t)
      return step(t.x * 3)
    end, { x = tensor({ 1 / 3, 0.5 }, "f64") }).bound:totable()
  end

  it("may fall on either side", function()
    assert.same(
      { 1, 0 },
      bounds(function(y)
        return y:floor()
      end)
    )
    assert.same(
      { 1, 0 },
      bounds(function(y)
        return y:to { dtype = "i32" }
      end)
    )
    assert.same(
      { 0, 1 },
      bounds(function(y)
        return y:round()
      end)
    )
    assert.same(
      { 7, 0 },
      bounds(function(y)
        return rl.where(y:ge(1), 10, 3)
      end)
    )
    assert.same(
      { INF, 0 },
      bounds(function(y)
        return rl.where(y:gt(1), 0, -INF)
      end)
    )
  end)

  it("has no bound at a pole", function()
    for _, name in ipairs { "log", "rsqrt" } do
      local found = bounds(function(y)
        local zero = y - 1
        return zero[name](zero)
      end)
      assert.is_true(found[1] == INF and found[2] < 1e-5, name)
    end
  end)
end)

describe("rl.may_round", function()
  local x = helpers.draw({ 64 }, "ordinary", "f32", 1)

  local function rounded(dtype)
    return expect(function(t)
      return rl.may_round(t.x * 3, dtype) * 5
    end, { x = x })
  end

  it("allows the rounding, its absence, and no coarser one", function()
    local function through(dtype)
      return (x * 3):to({ dtype = dtype }):to { dtype = "f32" } * 5
    end
    assert.is_true(judge(through "f16", rounded "f16").ok)
    assert.is_true(judge(through "f32", rounded "f16").ok)
    assert.is_false(judge(through "bf16", rounded "f16").ok)
  end)

  it("lets a constant be rounded before it is subtracted from 1", function()
    local expected = expect(function(t)
      return t.x * (1 - rl.may_round(0.999, "f32"))
    end, { x = x })
    assert.is_true(judge(x * (1 - tensor(0.999, "f32")), expected).ok)
    assert.is_true(judge(x * (1 - 0.999), expected).ok)
    assert.is_false(judge(x * (1 - 0.99899), expected).ok)
  end)

  it("allows truncation to tf32", function()
    local words = (x * 3):bitcast "i32"
    local truncated = ((words / 2 ^ 13):floor() * 2 ^ 13):to({ dtype = "i32" }):bitcast "f32"
    assert.is_true(judge(truncated * 5, rounded "tf32").ok)
    assert.is_false(judge(truncated * 5, rounded "f16").ok)
  end)

  it("adds nothing to a value that fits", function()
    for _, dtype in ipairs { "bf16", "tf32" } do
      assert.is_nil(expect(function(t)
        return rl.may_round(t.x, dtype)
      end, { x = x:to { dtype = "bf16" } }).bound)
    end
  end)

  it("returns a tensor as it is outside a reference", function()
    assert.is_true(rawequal(x, rl.may_round(x, "tf32")))
  end)
end)
