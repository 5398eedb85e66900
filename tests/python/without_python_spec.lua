-- The rest of this folder is for pytest: see `run`.
local rl = require "ropelab"

describe("rl.python in the executable", function()
  it("says how to get a Python", function()
    if require("ropelab.host").ask_python then
      pending "this is the Python package's command"
    end
    assert.error_matches(function()
      rl.python "math:sqrt"
    end, "run the script with python %-m ropelab")
  end)
end)
