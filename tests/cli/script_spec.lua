local support = require "support"

local function run_script(source, ...)
  return support.ropelab({ "main.lua", ... }, { files = { ["main.lua"] = source } })
end

describe("a script", function()
  it("gets its arguments in arg and ...", function()
    local result = run_script("print(arg[0], #arg, arg[2], ...)", "a", "--own", "b c")
    assert.same({ status = 0, stdout = "main.lua\t3\t--own\ta\t--own\tb c\n", stderr = "" }, result)
  end)

  it("is read from standard input as -", function()
    assert.equal("x\n", support.ropelab({ "-", "x" }, { stdin = "print(...)" }).stdout)
  end)

  it("may start with #!", function()
    assert.equal("1\n", run_script("#!/usr/bin/env ropelab\nprint(1)").stdout)
  end)

  it("requires the modules beside it, from any folder", function()
    local files = { ["main.lua"] = "print((require 'near'))", ["near.lua"] = "return 7" }
    support.with_folder(files, function(folder)
      assert.equal("7\n", support.ropelab({ folder .. "/main.lua" }, { cwd = "/" }).stdout)
    end)
  end)

  it("fails with the user's frames and none of the library's", function()
    local result = run_script [[
      local function inner() require("ropelab.base.validate").integer("f", "n", 1.5) end
      inner()]]
    assert.equal(1, result.status)
    assert.matches("^ropelab: main.lua:1: f: n must be an integer", result.stderr)
    assert.matches("main.lua:1: in function 'inner'\n  main.lua:2: in the main", result.stderr)
    assert.not_matches("[ropelab]", result.stderr, 1, true)
  end)

  it("shows the library's frames on request", function()
    local code = "require('ropelab.base.validate').integer('f', 'n', 1.5)"
    local result = support.ropelab({ "-e", code }, { env = { ROPELAB_TRACEBACK = "full" } })
    assert.matches("[ropelab]/base/validate.lua", result.stderr, 1, true)
  end)

  for source, message in pairs {
    ["x = = 1"] = "main.lua:1: unexpected symbol",
    ["error {}"] = "a table was raised",
    ["error(setmetatable({}, { __tostring = function() return 'mine' end }))"] = "mine",
    ["error()"] = "nil",
    ["local function f() return 1 + f() end f()"] = "stack overflow",
  } do
    it("exits with 1 after " .. source, function()
      local result = run_script(source)
      assert.equal(1, result.status)
      assert.matches(message, result.stderr, 1, true)
      assert.is_true(#result.stderr < 2000)
    end)
  end

  it("exits with 1 once a sweep has failed, after running to its end", function()
    local result = run_script "require('ropelab.base.settings').failed = true; print 'end'"
    assert.same({ 1, "end\n" }, { result.status, result.stdout })
  end)

  for ending, status in pairs { ["return"] = 0, ["error 'x'"] = 1, ["os.exit(3)"] = 3 } do
    it("keeps its status with live tensors, after " .. ending, function()
      local source = "kept = require('ropelab').zeros { 4, 4 }; print 'made'; " .. ending
      local result = run_script(source)
      assert.same({ status, "made\n" }, { result.status, result.stdout })
    end)
  end

  it("fails when its output cannot be written", function()
    local result = support.execute { "sh", "-c", '"$0" -e "print(1)" >/dev/full', support.binary }
    assert.equal(1, result.status)
    assert.matches("cannot write to standard output", result.stderr)
  end)

  it("leaves the user's locale alone", function()
    local code = "print(os.setlocale(nil, 'numeric'), 0.5)"
    assert.equal(
      "C\t0.5\n",
      support.ropelab({ "-e", code }, { env = { LC_ALL = "C.UTF-8" } }).stdout
    )
  end)
end)

describe("-e", function()
  it("runs each piece in order, with rl loaded, then the script", function()
    local args = { "-e", "-- note\nx = 1", "-e", "print(x, rl == require 'ropelab')", "-" }
    assert.equal("1\ttrue\n2\n", support.ropelab(args, { stdin = "print(x + 1)" }).stdout)
  end)

  it("reports an error in one line", function()
    local result = support.ropelab { "-e", "error 'no'" }
    assert.same({ status = 1, stdout = "", stderr = "ropelab: (command line):1: no\n" }, result)
  end)
end)
