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

    it("refuses bad arguments by name", function()
      local x = tensor { 1, 2 }
      for _, row in ipairs {
        { "[2] and [3] cannot be broadcast", getmetatable(x).__add, x, tensor { 1, 2, 3 } },
        { "right operand must be a tensor", getmetatable(x).__mul, x, {} },
        { "dim must be an integer from 1 to 1", x.sum, x, 2 },
        { "no maximum", x.max, tensor {} },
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
