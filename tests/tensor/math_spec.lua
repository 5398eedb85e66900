local devices = require "support.devices"
local refuses = require "support.refuses"
local rl = require "ropelab"

for device, title in devices.each "arithmetic" do
  describe(title, function()
    local function tensor(values, dtype)
      return rl.tensor(values, { dtype = dtype, device = device })
    end

    it("broadcasts tensors and numbers in each dtype", function()
      for _, dtype in ipairs { "f32", "f16", "bf16", "f64", "i32", "i64" } do
        local column, row = tensor({ { 2 }, { -6 } }, dtype), tensor({ 1, 4 }, dtype)
        assert.same({ { 3, 6 }, { -5, -2 } }, (column + row):totable())
        assert.same({ { 1, -2 }, { -7, -10 } }, (column - row):totable())
        assert.same({ { 2, 8 }, { -6, -24 } }, (column * row):totable())
        assert.same({ { 2, 0.5 }, { -6, -1.5 } }, (column / row):totable())
        assert.same({ 9, 6 }, (10 - row):totable())
        assert.same({ 2, 0.5 }, (2 / row):totable())
        assert.same({ { -2 }, { 6 } }, (-column):totable())
        assert.same({ { 2 }, { 6 } }, column:abs():totable())
      end
    end)

    it("promotes dtypes", function()
      for _, row in ipairs {
        { "f16", "f16", "f16" },
        { "f16", "bf16", "f32" },
        { "bf16", "f32", "f32" },
        { "f32", "f64", "f64" },
        { "i64", "f16", "f16" },
        { "i32", "i64", "i64" },
      } do
        assert.equal(row[3], (tensor(1, row[1]) + tensor(1, row[2])).dtype)
        assert.equal(row[3], (tensor(1, row[2]) * tensor(1, row[1])).dtype)
      end
      local one = tensor(1, "i32")
      assert.equal("bf16", (tensor(1, "bf16") * 0.5).dtype)
      assert.same({ "i32", "i64" }, { (one + 1).dtype, (one + 2 ^ 31).dtype })
      assert.same(
        { "f64", "f64", "f64" },
        { (one * 0.5).dtype, (one / one).dtype, one:sin().dtype }
      )
    end)

    it("takes sines and cosines of large angles", function()
      local x = tensor({ 1, 2 ^ 24 + 1 }, "i64")
      assert.near(math.sin(1), x:sin():get(1), 1e-15)
      assert.near(math.cos(2 ^ 24 + 1), x:cos():get(2), 1e-15)
      assert.near(math.sin(2 ^ 24), tensor(2 ^ 24):sin():get(), 1e-7)
    end)

    it("sums and maximises, over all or some dimensions", function()
      local x = tensor { { -1, -2, -3 }, { -6, -5, -4 } }
      assert.same({ -21, -1 }, { x:sum(), x:max() })
      assert.same({ -7, -7, -7 }, x:sum(1):totable())
      assert.same({ -1, -4 }, x:transpose(1, 2):max(1):totable())
      assert.equal(-21, x:sum({ 1, 2 }):get())
      assert.equal(0, tensor({}):sum())
    end)

    it("reduces long tensors exactly, and lets NaN win", function()
      local x = rl.arange(100003, { dtype = "f32", device = device })
      assert.same({ 100003 * 100002 / 2, 100002 }, { x:sum(), x:max() })
      local columns = x:narrow(1, 1, 100000):view({ -1, 2 }):sum(1)
      assert.same({ 49999 * 50000, 50000 * 50000 }, columns:totable())
      local largest = x:set(777, 0 / 0):max()
      assert.is_true(largest ~= largest)
    end)

    it("joins tensors", function()
      local a, b = tensor { { 1, 2 } }, tensor({ { 3, 4 } }, "f64")
      assert.same({ { 1, 2, 3, 4 } }, rl.cat({ a, b }):totable())
      assert.same({ { 1, 2 }, { 3, 4 } }, rl.cat({ a, a:narrow(1, 1, 0), b }, 1):totable())
      assert.equal("f64", rl.cat({ a, b }).dtype)
    end)

    it("is enough to write RoPE", function()
      local rope, x = rl.rope { head_dim = 8 }, rl.randn({ 2, 5, 3, 8 }, { device = device })
      local positions = rl.arange(5, { device = device }):view { 5, 1, 1 }
      local angles = positions * rope:inv_freq { device = device }
      local c, s, u, v = angles:cos(), angles:sin(), x:narrow(4, 1, 4), x:narrow(4, 5, 4)
      assert.rope_matches(rope, x, rl.cat { c * u - s * v, c * v + s * u })
    end)

    it("is enough to write attention", function()
      local q, v = tensor({ { 0 }, { math.log(3) } }, "f64"), tensor { { 4, 8 }, { 0, 4 } }
      local at = rl.arange(2, { device = device })
      local scores = q:matmul(tensor { { 1, 0 } })
      scores = rl.where(at:le(at:unsqueeze(-1)), scores, -math.huge)
      local weights = (scores - scores:max(-1, { keep = true })):exp()
      local got = (weights / weights:sum(-1, { keep = true })):matmul(v)
      assert.close(got, tensor { { 4, 8 }, { 3, 7 } })
    end)

    it("accumulates a product in f64", function()
      local x = tensor({ 2 ^ 40, 1, -2 ^ 40 }, "bf16")
      local dot = x:matmul(tensor({ 1, 1, 1 }, "bf16"))
      assert.same({ "bf16", {}, 1 }, { dot.dtype, dot.shape, dot:get() })
    end)

    it("compares a number as the tensor would hold it, unless it would overflow", function()
      assert.equal(1, tensor(0.1, "bf16"):eq(0.1):get())
      assert.equal(1, tensor(448, "f8e4m3"):lt(1000):get())
      assert.equal(0, tensor(math.huge, "f16"):eq(1e5):get())
      assert.same({ 1, 0 }, tensor({ 2, 3 }, "u8"):lt(2.5):totable())
    end)

    it("reports a bad index, and carries on", function()
      local x = tensor { 10, 20, 30 }
      for _, bad in ipairs { -1, 3, 2 ^ 40 } do
        refuses(("index %d is outside a dimension of 3"):format(bad), function()
          x:index_select(1, tensor({ 0, bad }, "i64")):totable()
        end)
      end
      assert.same({ 30, 10 }, x:index_select(1, tensor({ 2, 0 }, "i32")):totable())
    end)

    it("leaves no temporary behind", function()
      local x = tensor { 1, 2 }
      collectgarbage()
      collectgarbage "stop"
      local before = rl.memory_in_use(device)
      for _, result in ipairs { x:clamp(0, 1), x:matmul(x), x:mean(1), x ^ 2, x:gt(1) } do
        result:free()
      end
      local after = rl.memory_in_use(device)
      collectgarbage "restart"
      assert.equal(before, after)
    end)

    it("refuses bad arguments by name", function()
      local x = tensor { 1, 2 }
      for _, row in ipairs {
        { "[2] and [3] cannot be broadcast", getmetatable(x).__add, x, tensor { 1, 2, 3 } },
        { "right operand must be a tensor", getmetatable(x).__mul, x, {} },
        { "dim must be an integer from 1 to 1", x.sum, x, 2 },
        { "no maximum", x.max, tensor {} },
        { "no minimum", x.min, tensor {} },
        { "options go after the dimensions", x.mean, x, { keep = true } },
        { 'unknown option "keepdim"', x.sum, x, 1, { keepdim = true } },
        { "keep must be true or false", x.sum, x, 1, { keep = 1 } },
        { "other must be a tensor or a number, got nil", x.lt, x },
        { "call methods with a colon", x.exp, 2 },
        { "give low, high or both", x.clamp, x },
        { "low must not be above high", x.clamp, x, 2, 1 },
        { "a or b must be a tensor", rl.maximum, 1, 2 },
        { "condition must be bool, got f32", rl.where, x, 1, 2 },
        { "b must be a tensor or a number", rl.where, x:gt(1), 1 },
        { "[2] and [3] cannot be multiplied", x.matmul, x, tensor { 1, 2, 3 } },
        { "[2] and [] cannot be multiplied", x.matmul, x, tensor(1) },
        { "cannot be broadcast", x.matmul, x:expand { 2, 2, 2 }, x:expand { 3, 2, 2 } },
        { "index must be i32 or i64, got f32", x.index_select, x, 1, x },
        { "index must be a tensor", x.index_select, x, 1, { 0 } },
        { "nothing to select", x.index_select, tensor {}, 1, tensor({ 0 }, "i64") },
        { "tensors[1] must be a tensor", rl.cat, {} },
        { "tensors[2] must have shape", rl.cat, { x, tensor { { 1 } } } },
      } do
        refuses(row[1], function()
          row[2](unpack(row, 3))
        end)
      end
    end)
  end)
end
