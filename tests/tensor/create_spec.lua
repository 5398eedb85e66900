local devices = require "support.devices"
local refuses = require "support.refuses"
local rl = require "ropelab"

local FLOATS = { "f32", "f16", "bf16", "f64" }
local SAMPLES = 50000

local function mean(tensor)
  return tensor:sum() / tensor:numel()
end

for device, title in devices.each "a constructor" do
  describe(title, function()
    local function on(dtype, seed)
      return { device = device, dtype = dtype, seed = seed }
    end

    it("gives the shape, dense strides, dtype and device", function()
      local x = rl.empty({ 2, 3, 4 }, on())
      assert.same({ { 2, 3, 4 }, { 12, 4, 1 }, "f32" }, { x.shape, x.strides, x.dtype })
      assert.same({ 24, 96 }, { x:numel(), x:nbytes() })
      assert.matches("^" .. device, x.device)
    end)

    it("fills each dtype", function()
      for _, dtype in ipairs { "i32", "i64", unpack(FLOATS) } do
        assert.same({ { 0, 0 } }, rl.zeros({ 1, 2 }, on(dtype)):totable())
        assert.equal(-3 * 2051, rl.full({ 2051 }, -3, on(dtype)):sum())
        assert.same({ 0, 1, 2 }, rl.arange(3, on(dtype)):totable())
        local values = { { 1, -2 }, { 3, 4 } }
        assert.same(values, rl.tensor(values, on(dtype)):totable())
      end
    end)

    it("makes scalars and empty tensors", function()
      assert.equal(2.5, rl.tensor(2.5, on()):get())
      assert.same({ {}, {} }, rl.randn({ 2, 0 }, on()):totable())
      assert.same({ 0 }, rl.arange(0, on()).shape)
    end)

    it("defaults to i64 for integers, and takes other libraries' names", function()
      assert.equal("i64", rl.arange(1, on()).dtype)
      assert.equal("i64", rl.randint({ 1 }, 0, 2, on()).dtype)
      local names = { float32 = "f32", fp16 = "f16", ["torch.bfloat16"] = "bf16", long = "i64" }
      for alias, name in pairs(names) do
        assert.equal(name, rl.empty({ 1 }, on(alias)).dtype)
      end
    end)

    -- Each margin is about five standard errors.
    for _, dtype in ipairs(FLOATS) do
      it("draws normal " .. dtype, function()
        local x = rl.randn({ SAMPLES }, on(dtype, 1)):to { dtype = "f64" }
        assert.near(0, mean(x), 0.023)
        assert.near(1, mean(x * x), 0.032)
        assert.near(0, mean(x * x * x), 0.09)
        assert.near(3, mean(x * x * x * x), 0.22)
        assert.near(0, mean(x:narrow(1, 1, SAMPLES - 1) * x:narrow(1, 2, SAMPLES - 1)), 0.023)
        assert.near(0, mean(x * rl.randn({ SAMPLES }, on(dtype, 2))), 0.023)
      end)

      it("draws uniform " .. dtype .. " that never reaches high", function()
        local x = rl.rand({ SAMPLES }, on(dtype, 1)):to { dtype = "f64" }
        assert.near(1 / 2, mean(x), 0.007)
        assert.near(1 / 3, mean(x * x), 0.007)
        assert.is_true(x:max() < 1 and (-x):max() <= 0)
        x = rl.rand({ SAMPLES }, { low = -3, high = 5, dtype = dtype, device = device, seed = 1 })
        assert.near(1, mean(x), 0.055)
        assert.is_true(x:max() < 5 and (-x):max() <= 3)
      end)
    end

    it("draws each integer from low to high - 1 equally often", function()
      local counts = { [-2] = 0, [-1] = 0, [0] = 0, 0, 0 }
      for _, value in ipairs(rl.randint({ 10000 }, -2, 3, on("i32", 1)):totable()) do
        counts[value] = counts[value] + 1
      end
      for value = -2, 2 do
        assert.near(2000, counts[value], 200)
      end
    end)

    it("repeats with a seed, whatever the shape, and not without", function()
      local seeded = rl.randn({ 6, 7 }, on("f32", 9)):view { 42 }
      assert.same(seeded:totable(), rl.randn({ 42 }, on("f32", 9)):totable())
      assert.not_same(rl.randn({ 4 }, on()):totable(), rl.randn({ 4 }, on()):totable())
    end)

    it("refuses bad sizes by name", function()
      for _, size in ipairs { 1.5, -1, 0 / 0, 2 ^ 63, 1 / 0, "2" } do
        refuses("rl.zeros: shape[2] must be an integer", function()
          rl.zeros({ 2, size }, on())
        end)
        refuses("rl.arange: n must be an integer", function()
          rl.arange(size, on())
        end)
      end
    end)

    it("refuses other bad arguments by name", function()
      local function range(low, high, dtype)
        return { low = low, high = high, dtype = dtype, device = device }
      end
      for _, row in ipairs {
        { "has too many elements", rl.empty, { 2 ^ 32, 2 ^ 32 }, on() },
        { "shape must be a list", rl.empty, 3, on() },
        { "at most 8", rl.empty, { 1, 1, 1, 1, 1, 1, 1, 1, 1 }, on() },
        { "dtype must be one of", rl.empty, { 1 }, on "f8" },
        { 'did you mean "dtype"', rl.empty, { 1 }, { dtpye = "f32", device = device } },
        { "seed must be an integer", rl.randn, { 1 }, on("f32", 0.5) },
        { "dtype must be a floating one", rl.randn, { 1 }, on "i32" },
        { "value must be an integer", rl.full, { 1 }, 2 ^ 31, on "i32" },
        { "low must be below high", rl.randint, { 1 }, 3, 3, on() },
        { "bf16 skips integers", rl.randint, { 1 }, 0, 1000, on "bf16" },
        { "low must be a finite number", rl.rand, { 1 }, range(false, 1) },
        { "f16 can hold", rl.rand, { 1 }, range(0, 1e6, "f16") },
        { "bf16 can hold", rl.rand, { 1 }, range(1.001, 1.002, "bf16") },
        { "must be rectangular", rl.tensor, { { 1, 2 }, { 3 } }, on() },
        { "each entry of values must be a number", rl.tensor, { 1, "2" }, on() },
        { "each entry of values must be an integer", rl.tensor, { 0.5 }, on "i64" },
      } do
        refuses(row[1], function()
          row[2](unpack(row, 3))
        end)
      end
    end)
  end)
end

describe("a seed #cuda", function()
  it("gives the same bits on a GPU as on the CPU", function()
    local function randint(shape, options)
      return rl.randint(shape, -100, 100, options)
    end
    for _, draw in ipairs { rl.randn, rl.rand, randint } do
      for _, dtype in ipairs(draw == randint and { "i32", "i64" } or FLOATS) do
        local got = draw({ 7, 5003 }, { dtype = dtype, device = "cuda", seed = 2 ^ 40 + 1 })
        local want = draw({ 7, 5003 }, { dtype = dtype, device = "cpu", seed = 2 ^ 40 + 1 })
        assert.close(want, got, { atol = 0 })
      end
    end
  end)
end)

describe("habits from other libraries", function()
  it("get advice", function()
    refuses("shape must be a list", function()
      rl.randn(2, 3)
    end)
    refuses("options go in a table of their own", function()
      rl.randn { 2, 3, dtype = "bf16" }
    end)
    refuses("use get, select or narrow", function()
      print(rl.zeros({ 2 }, { device = "cpu" })[1])
    end)
  end)
end)
