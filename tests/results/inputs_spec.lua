local support = require "support"

local FILES = {
  ["kernel.lua"] = "return function() end",
  ["s.lua"] = [[
    local kernel = require "kernel"
    require("ropelab").sweep { grid = { n = { 1, 2 } }, mode = "wall", budget_us = 1,
      case = function() return { impls = { k = kernel } } end }
  ]],
}

describe("the code that rows were made with", function()
  it("is found again from another working folder", function()
    support.with_folder(FILES, function(folder)
      support.ropelab({ "s.lua", "--out", "a" }, { cwd = folder })
      local words = { folder .. "/s.lua", "--out", folder .. "/a", "--resume" }
      assert.same({ status = 0, stdout = "", stderr = "" }, support.ropelab(words, { cwd = "/" }))
    end)
  end)

  it("is warned of where it differs between shards", function()
    support.with_folder(FILES, function(folder)
      local function run(...)
        return support.ropelab({ ... }, { cwd = folder }).stderr
      end
      run("s.lua", "--out", "a", "--shard", "1/2")
      run("s.lua", "--out", "same", "--shard", "2/2")
      support.write(folder .. "/kernel.lua", "return function() return 1 end")
      run("s.lua", "--out", "edited", "--shard", "2/2")
      assert.equal("", run("report", "a", "same"))
      assert.matches("different versions of kernel.lua", run("report", "a", "edited"))
    end)
  end)
end)
