local support = require "support"
local terminal = require "support.terminal"

local on_terminal = terminal.available and it or pending

local CTRL_C, CTRL_D, UP = "\3", "\4", "\27[A"

describe("the REPL, with piped input", function()
  local function feed(text)
    return support.ropelab({}, { stdin = text })
  end

  it("prints expressions and runs statements, without prompts", function()
    local result = feed "x = 20\nx + 1, nil, 'a'\n\nrl == require 'ropelab'"
    assert.same({ status = 0, stdout = "21\tnil\ta\ntrue\n", stderr = "" }, result)
  end)

  it("joins the lines of an unfinished entry", function()
    assert.equal(
      "3\n3\n",
      feed("function f(a)\nreturn a + 1 -- one more\nend\nf(\n2)\n1 +\n2\n").stdout
    )
  end)

  it("shows what a table holds, even one that holds itself", function()
    local result = feed "{ 1, 'a', z = { 2 }, ['a b'] = true }\nt = {}; t[1] = t\nt"
    assert.equal('{ 1, "a", ["a b"] = true, z = { 2 } }\n{ { { {...} } } }\n', result.stdout)
  end)

  it("carries on after errors", function()
    local result = feed "error 'first'\nx = = 1\nrl.zeros { 1.5 }\n'alive'\nif x then"
    assert.same({ 0, "alive\n" }, { result.status, result.stdout })
    assert.matches(
      "^repl:1: first\nrepl:1: unexpected symbol.*\nrepl:1: .*1%.5.*'end'",
      result.stderr
    )
  end)
end)

describe("the REPL, on a terminal", function()
  on_terminal("recalls a line from an earlier run", function()
    support.with_folder({}, function(folder)
      for _, keys in ipairs { "6 * 7\n", UP .. "\n" } do
        terminal.run({}, function(repl)
          repl:expect "> "
          repl:type(keys)
          repl:expect "42\n> "
          repl:type(CTRL_D)
          assert.equal(0, repl:status())
        end, folder .. "/history")
      end
    end)
  end)

  on_terminal(
    "returns to the prompt when Ctrl-C stops a loop, even one that catches errors",
    function()
      terminal.run({}, function(repl)
        repl:expect "> "
        for _, body in ipairs { "", "pcall(function() for _ = 1, 10 do end end)" } do
          repl:type(("x = 6; print(x * 2); while true do %s end\n"):format(body))
          repl:expect "12\n"
          repl:type(CTRL_C)
          repl:expect "interrupted"
          repl:expect "> "
        end
        repl:type "os.exit(x)\n"
        assert.equal(6, repl:status())
      end)
    end
  )
end)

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
