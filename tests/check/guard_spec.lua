local devices = require "support.devices"
local ffi = require "ffi"
local guard = require "ropelab.check.guard"
local handle = require "ropelab.tensor.handle"
local rl = require "ropelab"

local function copy(x, y)
  y:copy(x)
end

-- Why one call is rejected, or nil.
local function reason(args, run, roles, constants)
  local contract = { args = args, roles = roles or { [2] = "outputs" }, constants = constants }
  local damage = guard.with(contract, function(copies)
    return copies:call(run)
  end)
  return damage and damage.reason
end

for device, title in devices.each "a guarded call" do
  describe(title, function()
    local function zeros(shape, dtype)
      return rl.zeros(shape, { device = device, dtype = dtype })
    end

    it("sees a change of one bit in any element of an input", function()
      for _, dtype in ipairs { "bf16", "f16", "f32", "f64" } do
        for _, size in ipairs { 1, 7 } do
          local args = { zeros({ size }, dtype), zeros({ size }, dtype) }
          assert.is_nil(reason(args, copy))
          for index = 1, size do
            local found = reason(args, function(x)
              local element = x:narrow(1, index, 1)
              element:copy(-element)
            end)
            assert.equal("it changed argument 1, which is an input", found)
          end
        end
      end
    end)

    it("takes an input of NaN for unchanged", function()
      assert.is_nil(reason({ zeros({ 5 }):fill(0 / 0), zeros { 5 } }, copy))
    end)

    it("poisons outputs of every dtype, before every call", function()
      local contract =
        { args = { zeros { 2 }, zeros({ 2 }, "i32") }, roles = { "outputs", "outputs" } }
      guard.with(contract, function(copies)
        for _ = 1, 2 do
          assert.is_nil(copies:call(function(floats, integers)
            assert.is_true(floats:get(2) ~= floats:get(2) and integers:get(2) < -1e9)
            floats:fill(1)
            integers:fill(1)
          end))
        end
      end)
    end)

    it("sees a write to the gaps of a strided output, even of what they held", function()
      local args = { zeros { 3, 2 }, zeros({ 3, 4 }):narrow(2, 1, 2) }
      assert.is_nil(reason(args, copy))
      local found = reason(args, function(_, y)
        y:as_strided({ 6 }, { 1 }):fill(0)
      end)
      assert.matches("storage of argument 2, outside its elements", found)
    end)

    it("lets one view of a storage change, and no other", function()
      local both = rl.randn({ 4, 2, 3 }, { device = device })
      local args = { both:select(2, 1), both:select(2, 2) }
      assert.is_nil(reason(args, copy))
      assert.is_nil(reason(args, copy, { [2] = "inouts" }))
      assert.is_string(reason(args, copy, { "inouts" }))
    end)

    it("keeps strides and alignment", function()
      local x = zeros({ 4, 9 }, "bf16"):narrow(2, 2, 5)
      local function misalignment(tensor)
        return tonumber(ffi.cast("uintptr_t", handle.of("spec", "x", tensor).data) % 64)
      end
      assert.is_nil(reason({ x }, function(seen)
        assert.same({ x.strides, 2 }, { seen.strides, misalignment(seen) })
      end))
    end)

    it("names a changed constant and puts it back, also after an error", function()
      local ids = zeros({ 3 }, "i32")
      local function spoil()
        ids:set(3, 1)
      end
      assert.matches("changed ids", reason({}, spoil, {}, { ids = ids }))
      assert.error_matches(function()
        reason({}, function()
          spoil()
          error "midway"
        end, {}, { ids = ids })
      end, "midway")
      assert.same({ 0, 0, 0 }, ids:totable())
    end)

    it("frees its copies", function()
      local args = { zeros { 3, 2 }, zeros({ 3, 4 }):narrow(2, 1, 2) }
      collectgarbage()
      local before = rl.memory_in_use()
      reason(args, copy, nil, { ids = args[1] })
      assert.is_true(rl.memory_in_use() <= before)
    end)
  end)
end
