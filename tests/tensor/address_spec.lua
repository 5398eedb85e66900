local devices = require "support.devices"
local ffi = require "ffi"
local native = require "ropelab.base.native"
local refuses = require "support.refuses"
local rl = require "ropelab"

local C = native.C

for device, title in devices.each "an address" do
  describe(title, function()
    it("is that of the view's first element", function()
      local x = rl.zeros({ 4, 8 }, { dtype = "bf16", device = device })
      assert.is_true(ffi.istype("void *", x:address()))
      local row = ffi.cast("char *", x:select(1, 3):address())
      assert.equal(32, tonumber(row - ffi.cast("char *", x:address())))
    end)

    it("counts as a use, which the timer sees", function()
      local x, seen = rl.zeros({ 100 }, { device = device }), ffi.new "rl_watch"
      C.rl_watch_begin(C.rl_watch_mark())
      x:address()
      C.rl_watch_end(seen)
      assert.same({ 400, device == "cpu" }, { tonumber(seen.largest_old_bytes), seen.touched_cpu })
    end)

    it("is refused for a freed tensor", function()
      local x = rl.zeros({ 1 }, { device = device })
      x:free()
      refuses("has been freed", function()
        x:address()
      end)
    end)
  end)
end

describe("an address", function()
  it("can be written through on the CPU", function()
    local x = rl.zeros({ 2 }, { device = "cpu" })
    ffi.cast("float *", x:address())[1] = 5
    assert.same({ 0, 5 }, x:totable())
  end)
end)

describe("rl.stream", function()
  it("gives one stream for a GPU #cuda", function()
    assert.is_true(ffi.istype("void *", rl.stream()) and rl.stream() ~= nil)
    assert.is_true(rl.stream() == rl.stream "cuda")
  end)

  it("has none for the CPU", function()
    refuses("device cpu has no stream", function()
      rl.stream "cpu"
    end)
  end)
end)
