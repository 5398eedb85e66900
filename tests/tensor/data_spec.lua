local devices = require "support.devices"
local refuses = require "support.refuses"
local rl = require "ropelab"

for device, title in devices.each "a tensor's data" do
  describe(title, function()
    local function count(n, dtype)
      return rl.arange(n, { dtype = dtype or "f32", device = device })
    end

    it("is shared by to and contiguous only when nothing changes", function()
      local x = count(4):view { 2, 2 }
      local shared = { x:to { dtype = "f32", device = device }, x:contiguous() }
      local copied = { x:clone(), x:to { dtype = "f64" }, x:transpose(1, 2):contiguous() }
      x:set(1, 1, 9)
      for _, tensor in ipairs(shared) do
        assert.equal(9, tensor:get(1, 1))
      end
      for _, tensor in ipairs(copied) do
        assert.same({ 0, { 2, 1 } }, { tensor:get(1, 1), tensor.strides })
      end
    end)

    it("is copied with conversion and broadcasting", function()
      local x = rl.zeros({ 3, 2 }, { dtype = "bf16", device = device })
      x:transpose(1, 2):copy(count(3, "i32"))
      assert.same({ { 0, 0 }, { 1, 1 }, { 2, 2 } }, x:totable())
    end)

    it("is copied at any length and alignment, and no further", function()
      for _, length in ipairs { 1, 7, 8, 1025, 70001 } do
        for _, firsts in ipairs { { 1, 1 }, { 2, 1 }, { 2, 2 }, { 5, 3 } } do
          local options = { dtype = "f16", device = device, seed = 1 }
          local source = rl.rand({ length + 8 }, options):narrow(1, firsts[1], length)
          local buffer = rl.full({ length + 8 }, -1, options)
          local target = buffer:narrow(1, firsts[2], length):copy(source)
          assert.close(target, source, { atol = 0 })
          target:fill(0)
          assert.equal(-8, buffer:sum())
        end
      end
    end)

    it("is copied rightly onto itself", function()
      local x = count(5)
      x:narrow(1, 2, 4):copy(x:narrow(1, 1, 4))
      assert.same({ 0, 0, 1, 2, 3 }, x:totable())
      local square = count(4):view { 2, 2 }
      assert.same({ { 0, 2 }, { 1, 3 } }, square:copy(square:transpose(1, 2)):totable())
    end)

    it("refuses bad arguments by name", function()
      local x = count(6, "i32"):view { 2, 3 }
      for _, row in ipairs {
        { "takes 2 indices, got 1", x.get, 1 },
        { "index 2 must be an integer from 1 to 3", x.get, 1, 4 },
        { "index 1 must be an integer from 1 to 2", x.set, 0, 1, 5 },
        { "value must be an integer", x.set, 1, 1, 0.5 },
        { "cannot be broadcast to [2, 3]", x.copy, count(2) },
        { "source must be a tensor", x.copy, 1 },
        { "options must be a table", x.to, "cpu" },
      } do
        refuses(row[1], function()
          row[2](x, unpack(row, 3))
        end)
      end
      refuses("cannot be written", function()
        count(1):expand({ 3 }):copy(count(3))
      end)
      refuses("cannot assign", function()
        x[1] = 2
      end)
      refuses("with a colon", function()
        x.numel()
      end)
      assert.same({ { 0, 1, 2 }, { 3, 4, 5 } }, x:totable())
    end)
  end)
end

describe("a transfer #cuda", function()
  it("keeps the values, through any strides and dtypes, at any size", function()
    for _, rows in ipairs { 1, 128, 129, 5000 } do
      local host = rl.randn({ rows, 4 }, { device = "cpu", seed = 1 })
      assert.close(host, host:to { device = "cuda" }, { atol = 0 })
      local wide = rl.zeros({ 4, rows }, { dtype = "f64", device = "cuda" })
      wide:transpose(1, 2):copy(host)
      local back = rl.zeros({ rows, 4 }, { device = "cpu" })
      back:transpose(1, 2):copy(wide)
      assert.close(back, host, { atol = 0 })
      wide:copy(host:select(2, 1))
      assert.close(host:select(2, 1), wide:select(1, 4), { atol = 0 })
    end
  end)
end)
