local devices = require "support.devices"
local guard = require "ropelab.check.guard"
local rl = require "ropelab"
local storage = require "ropelab.tensor.storage"

-- Makes stray writes of `{ argument, first, count }`, in elements from the argument's first.
local function damage_of(args, ...)
  local writes = { ... }
  local contract = { args = args, roles = { [2] = "outputs" }, names = { "x", "y" } }
  return guard.with(contract, function(copies)
    return copies:call(function(...)
      for _, write in ipairs(writes) do
        local tensor = select(write[1], ...)
        local start = storage.offset(tensor) + write[2]
        storage.span(tensor):narrow(1, start + 1, write[3]):fill(7)
      end
    end)
  end)
end

for device, title in devices.each "a stray write" do
  describe(title, function()
    local function zeros(size)
      return rl.zeros({ size }, { device = device })
    end
    local GUARD = 2 ^ 14 -- elements

    it("is placed on its side of a tensor or a view, at the nearest element", function()
      for index, name in ipairs { "x", "y" } do
        for _, count in ipairs { 1, 3, 5000 } do
          for _, margin in ipairs { 0, 6000 } do
            local args = { zeros(5), zeros(5) }
            args[index] = zeros(5 + 2 * margin):narrow(1, margin + 1, 5)
            local under = damage_of(args, { index, -count, count })
            local over = damage_of(args, { index, 5, count })
            assert.matches("before the start of " .. name, under.reason)
            assert.matches("past the end of " .. name, over.reason)
            assert.is_true(margin > 0 or under.offset == -1 and over.offset == 5)
          end
        end
      end
    end)

    -- The writes are those of a run through two neighbours, whatever the allocator did.
    it("is not put down to the neighbour that it ran into", function()
      local args = { zeros(4), zeros(4) }
      for _, count in ipairs { 10, GUARD, GUARD + 2 } do
        local under = damage_of(args, { 2, -GUARD, GUARD }, { 1, 4 + GUARD - count, count })
        assert.same({ "it wrote before the start of y", -1 }, { under.reason, under.offset })
        local over = damage_of(args, { 2, 4, GUARD }, { 1, -GUARD, count })
        assert.same({ "it wrote past the end of y", 4 }, { over.reason, over.offset })
      end
      local from_input = damage_of(args, { 1, -GUARD, GUARD }, { 2, GUARD - 6, 10 })
      assert.equal("it wrote before the start of x", from_input.reason)
    end)
  end)
end
