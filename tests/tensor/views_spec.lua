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
