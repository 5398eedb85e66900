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

describe("two spec files that each require ropelab", function()
  it("both pass, on one module", function()
    local spec = [[
      local rl = require "ropelab"
      it("works", function()
        local x = rl.full({ 2 }, 3)
        assert.equal(6, x:sum())
        io.stderr:write(("module %p, class %p\n"):format(rl, getmetatable(x)))
      end)]]
    local files = { ["a_spec.lua"] = spec, ["b_spec.lua"] = spec }
    local result = support.ropelab({ "test", "a_spec.lua", "b_spec.lua" }, { files = files })
    assert.matches("2 passed, 0 failed", result.stdout)
    local first, second = result.stderr:match "(module [^\n]+)\n(module [^\n]+)"
    assert.equal(assert(first), second)
  end)
end)

describe("--help", function()
  it("fits 80 columns, and names every command", function()
    local help = support.ropelab({ "--help" }).stdout
    for line in help:gmatch "[^\n]+" do
      assert.is_true(#line <= 80, line)
    end
    for _, command in ipairs(require "ropelab.cli.commands") do
      assert.matches("ropelab " .. command.name, help, 1, true)
    end
  end)

  it("would fit with a long command too", function()
    local long = ("word "):rep(30)
    local text = require "ropelab.cli.columns"({ { long, long }, { "short", long } }, "   ")
    assert.equal(90, select(2, text:gsub("word", "")))
    for line in text:gmatch "[^\n]+" do
      assert.is_true(#line <= 80, line)
    end
  end)
end)
