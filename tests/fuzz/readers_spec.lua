local readers = require "fuzz.readers"
local support = require "support"

describe("the fuzz target", function()
  it("starts from inputs that the readers accept, and that they refuse once cut short", function()
    support.with_folder({}, function(folder)
      for i, seed in ipairs(readers.seeds()) do
        assert.is_true(readers.feed(folder, seed), "seed " .. i)
        assert.is_false(readers.feed(folder, seed:sub(1, -2)), "seed " .. i)
      end
    end)
  end)
end)
