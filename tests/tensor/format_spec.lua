local devices = require "support.devices"
local rl = require "ropelab"

for device, title in devices.each "printing" do
  describe(title, function()
    local function assert_prints(want, tensor)
      assert.equal(want:format(tensor.device), tostring(tensor))
    end

    it("aligns the values under a heading", function()
      local x = rl.tensor({ { 1.5, -2 }, { 0 / 0, 1 / 0 } }, { device = device })
      assert_prints("tensor f32 [2, 2] on %s\n[[1.5,  -2],\n [nan, inf]]", x)
      assert_prints("tensor f32 [2] on %s, strides [2]\n[ -2, inf]", x:select(2, 2))
      assert_prints("tensor f32 [] on %s\n1.5", x:select(1, 1):select(1, 1))
      assert_prints("tensor f32 [0, 2] on %s\n[]", x:narrow(1, 1, 0))
    end)

    it("shows only the ends of a large tensor", function()
      local x = rl.arange(1000, { device = device })
      assert_prints("tensor i64 [1000] on %s\n[  0,   1,   2, ..., 997, 998, 999]", x)
      assert.is_true(#tostring(x:expand { 1000, 1000, 1000, 1000 }) < 2000)
    end)

    it("says that a tensor was freed", function()
      local x = rl.zeros({ 1 }, { device = device })
      x:free()
      assert.equal("tensor (freed)", tostring(x))
    end)
  end)
end
