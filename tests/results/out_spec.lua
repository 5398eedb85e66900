local file = require "ropelab.results.file"
local support = require "support"
local utf8 = require "ropelab.base.utf8"

local PRELUDE = [[
  local ffi, rl = require "ffi", require "ropelab"
  ffi.cdef "int raise(int);"
  local function job() return { impls = { k = function() end } } end
  local function sweep(case, values, name)
    local grid = { n = values or { 1, 2, 3 } }
    return rl.sweep { name = name, grid = grid, mode = "wall", budget_us = 1, case = case or job }
  end
]]

local function with_script(code, files, body)
  files["s.lua"] = PRELUDE .. code
  support.with_folder(files, function(folder)
    body(function(env, ...)
      local words = { "s.lua", "--device", "cpu", "--out", "r", "--resume", ... }
      return support.ropelab(words, { cwd = folder, env = env })
    end, folder)
  end)
end

describe("the file of --out", function()
  for command, aside in pairs {
    ["rm r"] = false,
    ["mv r moved"] = false,
    [": > r"] = false,
    ["echo mine > r"] = "mine\n",
    ["echo mine > draft; mv draft r"] = "mine\n",
  } do
    it("loses no row to " .. command .. ", before a restart or at the end", function()
      local code = [[sweep(function(p)
        if p.n == 2 then os.execute(os.getenv "COMMAND") elseif p.n == 3 then ffi.C.raise(9) end
        return job()
      end) sweep() os.execute(os.getenv "COMMAND")]]
      with_script(code, {}, function(run, folder)
        assert.equal(2, support.count(run({ COMMAND = command }).stderr, "has been restored"))
        local found = file.read(folder .. "/r")
        assert.same({ 3, 3 }, { #found.sweeps[1].rows, #found.sweeps[2].rows })
        assert.is_true(found.header.finished)
        assert.equal(aside, aside and support.read(folder .. "/r.replaced-1"))
      end)
    end)
  end

  it("is saved elsewhere if a folder takes its name", function()
    with_script("sweep() os.execute 'rm r; mkdir r' sweep()", {}, function(run, folder)
      assert.matches("its rows are in .*r.rescued%-1", run().stderr)
      assert.equal(2, #file.read(folder .. "/r.rescued-1").sweeps)
    end)
  end)

  it("is valid UTF-8, and gives back the very bytes to a restart and to --resume", function()
    local code = [[
      local results = sweep(function()
        io.stderr:write "ran"
        local function crash() ffi.C.raise(9) end
        return { impls = { ["\255"] = crash, ["é\233"] = function() error("\192\128", 0) end } }
      end, { "caf\233", "caf\\xE9", "café" }, "\237\160\128")
      for _, r in ipairs(results.rows) do print(r.sweep, r.params.n, r.impl, r.reason) end]]
    with_script(code, {}, function(run, folder)
      local first = run(nil, "\200")
      local text = support.read(folder .. "/r")
      assert.equal(utf8.mend(text), text)
      assert.matches('"café"', text, 1, true)
      assert.matches("\237\160\128\tcaf\233\té\233\t\192\128\n", first.stdout, 1, true)
      local again = run(nil, "\200")
      assert.equal(first.stdout, again.stdout)
      assert.not_matches("ran", again.stderr)
      assert.not_matches("warning", again.stderr)
    end)
  end)
end)

describe("--resume", function()
  local NOTE = 'require("ropelab.kernel.request").read { name = "k", arch = 90, %s }'
  local HEADERS = [[require("ropelab.kernel.sources").headers('#include "k.cuh"', ".", {})]]
  for name, code in pairs {
    ["mine.lua"] = 'require "mine"',
    ["done.lua"] = 'dofile "done.lua"',
    ["k.cu"] = NOTE:format 'file = "k.cu"',
    ["read.cu"] = NOTE:format 'source = io.open("read.cu"):read "*a"',
    ["k.cuh"] = HEADERS,
  } do
    it("warns that " .. name .. ", which only a case reads, was edited", function()
      local script = ("sweep(function() %s return job() end)"):format(code)
      with_script(script, { [name] = "--1" }, function(run, folder)
        run()
        assert.equal("", run().stderr)
        local path = folder .. "/r"
        support.write(path, support.read(path):match "[^\n]*\n[^\n]*\n")
        support.write(folder .. "/" .. name, "--2")
        for _ = 1, 2 do -- the first row is still stale the second time
          assert.matches(name .. " has been edited", run().stderr, 1, true)
        end
      end)
    end)
  end

  it("warns that a source string has changed", function()
    with_script(NOTE:format 'source = os.getenv "CODE"' .. " sweep()", {}, function(run)
      run { CODE = "one" }
      assert.equal("", run({ CODE = "one" }).stderr)
      assert.matches('kernel "k" has changed', run({ CODE = "two" }).stderr)
    end)
  end)
end)
