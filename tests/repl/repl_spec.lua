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

  it("keeps the last value as _", function()
    local entries =
      "6, 1\n_ * 7\nx = 1\nnil\nerror()\n_\n0 / 0\nfalse\n_\nlocal _, b = 1, 2\nb + 1\n_"
    assert.matches("^6\t1\n42\nnil\n42\n%-?nan\nfalse\nfalse\n3\n3\n$", feed(entries).stdout)
  end)

  it("leaves alone a global _ of the user's, and a local one that a function holds", function()
    assert.equal("1\nmine\n2\n2\n", feed("_ = 'mine'\n1\n_\n_ = nil\n2\n_").stdout)
    assert.equal("1\n5\n", feed("local _ = 5; function f() return _ end\n1\nf()").stdout)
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

  it("prints tensors, plans, verdicts and timings by what they are", function()
    local result = feed [[
      local x, rope = rl.full({ 1, 1, 1, 2 }, 7), rl.rope { head_dim = 2 }
      x
      rope
      rope:check(x, x)
      rl.bench(function() x:fill(1) end, { budget_us = 1000, mode = "wall" })]]
    assert.matches(
      "^tensor f32 %[1, 1, 1, 2%].*7.*\nrope: .*\nok: 2 elem.*%(wall on",
      result.stdout
    )
  end)

  it("says how to use a bare help, exit or restart, and leaves at exit()", function()
    local result = feed "help\nexit\nrestart\nexit 'now'\nexit(3)\n'too late'"
    assert.matches("^Type help%(%).*\nType exit%(%).*\nType restart%(%)[^\n]*\n$", result.stdout)
    assert.matches("^repl:1: exit: status must be an integer[^\n]*\n$", result.stderr)
    assert.equal(3, result.status)
    assert.same({ status = 0, stdout = "", stderr = "" }, feed "exit()\n1")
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
  on_terminal("edits a line, continues an entry, and drops one at Ctrl-C", function()
    terminal.run({}, function(repl)
      repl:expect "> "
      repl:type "ocal a = 29\1l\5\127" -- Ctrl-A, Ctrl-E and Backspace
      repl:type "1\nfunction twice()\n"
      repl:expect ">> "
      repl:type "\treturn 2 * a end\ntwice()\n"
      repl:expect "42\n> "
      repl:type "if a then\n"
      repl:expect ">> "
      repl:type(CTRL_C)
      repl:expect "\n> "
      repl:type "exit(a)\n"
      assert.equal(21, repl:status())
    end)
  end)

  on_terminal("completes at Tab, and lists the choices", function()
    terminal.run({}, function(repl)
      repl:expect "> "
      repl:type "local tensor = rl.zer\t { 6, 7 }\ntens\t:nu\t()\n"
      repl:expect "42\n> "
      repl:type "rl.rand\t"
      repl:expect "randint  randn\n"
      repl:expect "> rl.rand"
      repl:type "n({ 5, 11 }):numel()\n"
      repl:expect "55\n> "
      repl:type "help(rl.ben\t)\n"
      repl:expect "budget_us?"
    end)
  end)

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

  on_terminal("recalls a whole entry: at once, in a later run, and after restart()", function()
    local entry = "(function() -- a comment\nreturn #[[\\n\n]] * 14\nend)()\n"
    local function enter(repl, keys)
      repl:type(keys)
      repl:expect "42\n> "
    end
    support.with_folder({ history = "_HiStOrY_V2_\n40\\040+\\0402\n" }, function(folder)
      terminal.run({}, function(repl)
        repl:expect "> "
        enter(repl, UP .. "\n")
        enter(repl, entry)
        enter(repl, UP .. "\n")
      end, folder .. "/history")
      terminal.run({}, function(repl)
        repl:expect "> "
        enter(repl, UP .. "\n")
        repl:type(UP .. UP)
        repl:expect "40 + 2"
      end, folder .. "/history")
    end)
    terminal.run({}, function(repl)
      repl:expect "> "
      enter(repl, entry)
      repl:type "restart()\n"
      repl:expect "Ctrl-D leaves.\n> "
      enter(repl, UP .. UP .. "\n")
    end)
  end)

  on_terminal("completes an option on a later line of the entry", function()
    terminal.run({}, function(repl)
      repl:expect "> "
      repl:type "rl.rope({\n\thead_\t = 42 }).head_dim\n"
      repl:expect "\n42\n> "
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
