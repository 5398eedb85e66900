local support = require "support"
local terminal = require "support.terminal"

local on_terminal = terminal.available and it or pending

local CTRL_C = "\3"

describe("Ctrl-C in a script", function()
  on_terminal("exits with 130 and names the line, past any pcall", function()
    local code = "jit.off() print 'go' while true do pcall(function() while true do end end) end"
    terminal.run({ "-e", code }, function(script)
      script:expect "go\n"
      script:type(CTRL_C)
      assert.equal(130, script:status())
      assert.matches("interrupted.*%(command line%):1", script:screen())
    end)
  end)

  it("stops a compiled loop by the second press", function()
    local code = [[
      keyboard = io.popen("sleep 0.2; kill -INT $PPID; sleep 0.2; kill -INT $PPID 2>/dev/null")
      while true do end]]
    local result = support.ropelab { "-e", code }
    assert.equal(130, result.status)
    assert.matches("interrupted", result.stderr)
  end)
end)
