local devices = require "support.devices"
local refuses = require "support.refuses"
local rl = require "ropelab"

for device, title in devices.each "a view" do
  describe(title, function()
    local function grid()
      return rl.arange(6, { device = device }):view { 2, 3 }
    end

    it("shows the right elements", function()
      local x = grid()
      assert.same({ { 0, 1 }, { 2, 3 }, { 4, 5 } }, x:view({ -1, 2 }):totable())
      assert.same({ { 0, 3 }, { 1, 4 }, { 2, 5 } }, x:transpose(1, 2):totable())
      assert.same({ { 1, 2 }, { 4, 5 } }, x:narrow(2, 2, 2):totable())
      assert.same({ {}, {} }, x:narrow(2, 4, 0):totable())
      assert.same({ 2, 5 }, x:select(2, 3):totable())
      assert.same({ { { 0, 0 }, { 3, 3 } } }, x:narrow(2, 1, 1):expand({ 1, 2, 2 }):totable())
      assert.same({ { 1, 3 }, { 2, 4 } }, x:as_strided({ 2, 2 }, { 1, 2 }, 1):totable())
    end)

    it("reshapes strided memory where strides allow", function()
      local x = rl.arange(12, { device = device }):view({ 2, 6 }):narrow(2, 2, 4):view { 2, 2, 2 }
      assert.same({ 6, 2, 1 }, x.strides)
      assert.same({ { { 1, 2 }, { 3, 4 } }, { { 7, 8 }, { 9, 10 } } }, x:totable())
    end)

    it("writes through to its parent", function()
      local x = grid()
      x:transpose(1, 2):set(3, 1, 20)
      x:select(2, 1):fill(7)
      assert.same({ { 7, 1, 20 }, { 7, 4, 5 } }, x:totable())
    end)

    it("counts a negative dimension from the end", function()
      local x = grid()
      assert.same({ 2, 5 }, x:select(-1, 3):totable())
      assert.same({ { 1, 2, 3 }, { 2, 3, 1 } }, { x:unsqueeze(-3).shape, x:unsqueeze(-1).shape })
    end)

    it("comes from reshape where it can, and else a copy does", function()
      local x = grid()
      x:reshape({ -1 }):set(1, 9)
      x:permute({ 2, 1 }):reshape({ 6 }):fill(0)
      assert.same({ { 9, 1, 2 }, { 3, 4, 5 } }, x:totable())
    end)

    it("shows the same bytes as another dtype", function()
      local x = rl.tensor({ { 1, -2 } }, { device = device })
      assert.same({ { 0x3f800000, -0x40000000 } }, x:bitcast("i32"):totable())
      assert.same({ { 0, 1, 0, -2 } }, x:bitcast("bf16"):totable())
      x:bitcast("u8"):set(1, 4, 0xbf)
      assert.same({ { -1, -2 } }, x:bitcast("i64"):bitcast("f32"):totable())
    end)

    it("reads a NaN as one, whatever its bits", function()
      local ones = rl.full({ 8 }, 255, { dtype = "u8", device = device })
      for _, dtype in ipairs { "f64", "f32", "f16", "bf16", "f8e4m3", "f8e5m2" } do
        local x = ones:bitcast(dtype)
        assert.same({ "nan", "nan" }, { tostring(x:get(1)), tostring(x:totable()[1]) })
      end
    end)

    it("refuses a bitcast that the layout does not allow", function()
      local bytes = rl.zeros({ 2, 10 }, { dtype = "u8", device = device })
      for _, row in ipairs {
        { "a last dimension with a stride of 1", bytes:transpose(1, 2) },
        { "a last dimension with a stride of 1", bytes:select(1, 1):select(1, 1) },
        { "10 bytes are not a whole number of f32", bytes },
        { "not aligned for f32", bytes:narrow(2, 1, 4) },
        { "not aligned for f32", bytes:select(1, 1):narrow(1, 2, 4) },
      } do
        refuses(row[1], function()
          row[2]:bitcast "f32"
        end)
      end
    end)

    it("refuses bad arguments by name", function()
      local x = grid()
      for _, row in ipairs {
        { "must have the 6 elements", x.view, { 4 } },
        { "only one -1", x.view, { -1, -1 } },
        { "does not divide", x.view, { -1, 4 } },
        { "b must be an integer from 1 to 2", x.transpose, 1, 0 },
        { "dim must be an integer from 1 to 2", x.narrow, 3, 1, 1 },
        { "first must be an integer from 1 to 3", x.narrow, 2, 0, 1 },
        { "length must be an integer from 0 to 2", x.narrow, 2, 2, 3 },
        { "index must be an integer from 1 to 2", x.select, 1, 1.5 },
        { "or from -2 to -1, got -3", x.select, -3, 1 },
        { "dim must be an integer from 1 to 3", x.unsqueeze, 4 },
        { "must have the 6 elements", x.reshape, { 4 } },
        { "dims must be a list", x.permute, 2, 1 },
        { "must list all 2 dimensions", x.permute, { 1 } },
        { "each dimension once", x.permute, { 2, -1 } },
        { "dtype must be one of", x.bitcast, "f7" },
        { "cannot be broadcast", x.expand, { 4, 3 } },
        { "does not fit in a storage", x.as_strided, { 2 }, { 5 }, 1 },
        { "does not fit in a storage", x.as_strided, { 2 ^ 20 }, { 2 ^ 44 } },
        { "strides[1] must be", x.as_strided, { 2 }, { -1 }, 1 },
      } do
        refuses(row[1], function()
          row[2](x, unpack(row, 3))
        end)
      end
      refuses("make it contiguous first", function()
        x:transpose(1, 2):view { 6 }
      end)
    end)
  end)
end
