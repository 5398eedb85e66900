local refuses = require "support.refuses"
local rl = require "ropelab"

describe("arguments that would be passed over", function()
  it("are refused when options inherit them", function()
    local options = setmetatable({ head_dim = 8 }, { __index = { pairing = "interleaved" } })
    refuses("rl.rope: options must hold their own keys", function()
      rl.rope(options)
    end)
  end)

  it("are refused after the last parameter", function()
    local x, default_device = rl.zeros { 2, 3 }, rl.default_device
    refuses("tensor:sum: one argument too many, 2", function()
      x:sum(1, 2)
    end)
    refuses("tensor:max: one argument too many, true", function()
      x:max(1, true)
    end)
    refuses("tensor:clone: one argument too many", function()
      x:clone { dtype = "f16" }
    end)
    refuses("choose it with --device", function()
      default_device "cpu"
    end)
  end)
end)
