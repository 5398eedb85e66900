local readers = require "fuzz.readers"
local support = require "support"

describe("the fuzz target", function()
  it("starts from inputs that the readers accept, and that they refuse once cut short", function()
    support.with_folder({}, function(folder)
      for i, seed in ipairs(readers.seeds()) do
        assert.is_true(readers.feed(folder, seed), "seed " .. i)
        local cut = seed:find "PK\5\6" or -2 -- an archive ends in zeros that it can do without
        assert.is_false(readers.feed(folder, seed:sub(1, cut)), "seed " .. i)
      end
    end)
  end)
end)
