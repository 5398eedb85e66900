local support = require "support"
local terminal = require "support.terminal"

local on_terminal = terminal.available and it or pending

local CTRL_C = "\3"

local function run(source, stdin, args)
  local options = { files = { ["main.lua"] = source }, stdin = stdin }
  return support.ropelab(args or { "-i", "main.lua" }, options)
end

local SWEEP = [[require("ropelab").sweep {
  grid = { n = { 1, 2 } }, budget_us = 1000, mode = "wall", device = "cpu",
  case = function(p)
    if p.n == 2 then os.exit(9) end
    return { impls = { idle = function() end } }
  end,
}]]

describe("-i", function()
  it("leaves a script's globals and outermost locals, wherever it stands", function()
    local source = "#!/usr/bin/env ropelab\nlocal a = ...\nb = 2\nhelp = 3\nreturn a -- done"
    for _, args in ipairs { { "-i", "main.lua", "x" }, { "main.lua", "x", "-i" } } do
      local result = run(source, "a, b, help, #arg", args)
      assert.same({ status = 0, stdout = "x\t2\t3\t1\n", stderr = "" }, result)
    end
  end)

  it("follows -e", function()
    assert.equal("2\n", run("", "a + 1", { "-i", "-e", "local a = 1" }).stdout)
  end)

  it("follows a script that failed, whose status it keeps", function()
    local result = run("local a = 1\nerror 'no'\nlocal b = 2", "a, b")
    assert.same({ status = 1, stdout = "1\tnil\n", stderr = "ropelab: main.lua:2: no\n" }, result)
    assert.equal("1\n", run("x = = 1", "1").stdout)
  end)

  it("starts once, after the restarts of the script", function()
    local result = run("local results = " .. SWEEP, "results.rows[2].status")
    assert.same({ 1, "crashed\n" }, { result.status, result.stdout })
  end)

  it("does not run the script again when a sweep at the prompt ends the process", function()
    local result = run("print 'script'", SWEEP)
    assert.same({ 9, "script\n" }, { result.status, result.stdout })
    assert.not_matches("new process", result.stderr)
  end)

  it("is wrong usage with a command", function()
    local result = support.ropelab { "-i", "info" }
    assert.equal(2, result.status)
    assert.matches("-i cannot be combined with info", result.stderr, 1, true)
  end)

  on_terminal("lets Ctrl-C stop the script, and then each line", function()
    local code = "local a = 6 jit.off() print(a * 2) while true do end"
    terminal.run({ "-i", "-e", code }, function(repl)
      for _ = 1, 3 do
        repl:expect "12\n"
        repl:type(CTRL_C)
        repl:expect "interrupted"
        repl:expect "> "
        repl:type "print(a * 2) while true do end\n"
      end
      repl:expect "12\n"
      repl:type(CTRL_C)
      repl:expect "> "
      repl:type "exit(a)\n"
      assert.equal(6, repl:status())
    end)
  end)
end)
