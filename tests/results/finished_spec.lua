local file = require "ropelab.results.file"
local support = require "support"

local SCRIPT = [[
  local ffi, rl = require "ffi", require "ropelab"
  ffi.cdef "int raise(int);"
  local function sweep(name)
    rl.sweep { name = name, mode = "wall", budget_us = 1, case = function()
      return { impls = { a = function() end }, check = function() return name == "right" end }
    end }
  end
  sweep "right"
  loadstring(os.getenv "MIDWAY")()
  sweep "wrong"
]]

local function finished(folder, midway)
  local words = { "s.lua", "--device", "cpu", "--out", "r.jsonl", "--resume" }
  support.ropelab(words, { cwd = folder, env = { MIDWAY = midway } })
  return file.read(folder .. "/r.jsonl").header.finished
end

describe("header.finished", function()
  for _, midway in ipairs { "error 'no'", "require('ffi').C.raise(9)", "os.exit(1)" } do
    it("is false after " .. midway .. ", and true once resumed, failed rows or not", function()
      support.with_folder({ ["s.lua"] = SCRIPT }, function(folder)
        assert.is_false(finished(folder, midway))
        assert.is_true(finished(folder, " "))
        local text = support.read(folder .. "/r.jsonl")
        assert.is_true(finished(folder, " "))
        assert.same({ text, 3 }, { support.read(folder .. "/r.jsonl"), support.count(text, "\n") })
        assert.is_false(file.scan(text:sub(1, -9), "r").header.finished)
        local contents = file.read(folder .. "/r.jsonl")
        assert.is_true(file.scan(file.whole(contents.header, contents.sweeps), "r").header.finished)
      end)
    end)
  end

  it("is nil in a file that does not say", function()
    assert.is_nil(file.read(support.tests .. "/results/version_1.jsonl").header.finished)
  end)
end)
