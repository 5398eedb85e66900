local file = require "ropelab.results.file"
local support = require "support"

-- Each sweep reports its own `size` as its error, so a row shows whose it is. `shuffled` stands for
-- a list that `pairs` filled, with the order under the spec's control.
local PRELUDE = [[
  local ffi, rl = require "ffi", require "ropelab"
  ffi.cdef "int raise(int);"
  local SIZES, calls = { a = 1, b = 2, c = 3, d = 4, e = 5, f = 6 }, 0
  local function shuffled(list)
    local reversed = {}
    for i, item in ipairs(list) do reversed[#list + 1 - i] = item end
    return (os.getenv "REVERSE" or rl.restarted) and reversed or list
  end
  local function sweep(size, values)
    local results = rl.sweep { grid = { n = values or { 1, 2 } }, mode = "wall", budget_us = 1,
      case = function(p)
        calls = calls + 1
        io.stderr:write "ran\n"
        if p.n == 2 and os.getenv "CRASH" then ffi.C.raise(9) end
        local function check() return { ok = true, max_abs = size + p.n / 16 } end
        return { impls = { k = function() end }, check = check }
      end }
    for _, row in ipairs(results.rows) do
      assert(row.status == "crashed" or row.max_abs == size + row.params.n / 16, "another's row")
    end
  end
]]
local KEYS = 'shuffled { "a", "b", "c", "d", "e", "f" }'
local LOOPS = {
  ["pairs"] = "for _, size in pairs(SIZES) do sweep(size) end",
  ["pairs, with other points"] = "for _, size in pairs(SIZES) do sweep(size, { 2, 10 + size }) end",
  ["ipairs"] = ("for _, key in ipairs(%s) do sweep(SIZES[key]) end"):format(KEYS),
  ["a count"] = ("local keys = %s for i = 1, #keys do sweep(SIZES[keys[i]]) end"):format(KEYS),
  ["ipairs, over points too"] = "for _, size in ipairs { 1, 2, 3, 4, 5, 6 } do "
    .. "sweep(size, shuffled { 1, 2 }) end",
}

local function with_loop(loop, body)
  support.with_folder({ ["s.lua"] = PRELUDE .. loop }, function(folder)
    body(function(out, env, ...)
      local words = { "s.lua", "--device", "cpu", "--out", out, "--resume", ... }
      return support.ropelab(words, { cwd = folder, env = env })
    end, folder)
  end)
end

local function size_of(sweep)
  return math.floor(sweep.rows[1].max_abs)
end

local function assert_paired(old, new)
  local found = require("ropelab.report.counterparts").sweeps(old.sweeps, new.sweeps)
  for _, sweep in ipairs(old.sweeps) do
    assert.equal(size_of(sweep), size_of(found[sweep]))
  end
end

describe("sweeps that come in another order", function()
  for name, loop in pairs(LOOPS) do
    it("resume, and compare across an edit, in " .. name, function()
      with_loop(loop, function(run, folder)
        run "a"
        local text = support.read(folder .. "/a")
        support.write(folder .. "/a", text:match(("[^\n]*\n"):rep(4)))
        local result = run("a", { REVERSE = 1 })
        assert.same({ 0, ("ran\n"):rep(9) }, { result.status, result.stderr })
        support.write(folder .. "/s.lua", "\n\n" .. PRELUDE .. loop)
        run("b", { REVERSE = 1 })
        assert_paired(file.read(folder .. "/a"), file.read(folder .. "/b"))
      end)
    end)

    it("carry on after crashes, in " .. name, function()
      with_loop(loop .. " print 'the end'", function(run, folder)
        local result = run("a", { CRASH = 1 })
        assert.same({ "the end\n", 12 }, { result.stdout, support.count(result.stderr, "ran\n") })
        assert.equal(13, support.count(support.read(folder .. "/a"), "\n"))
        assert.is_true(file.read(folder .. "/a").header.finished)
      end)
    end)
  end

  it("are split between shards, and merged", function()
    with_loop(LOOPS.pairs, function(run, folder)
      local files = {}
      for i = 1, 3 do
        run("shard" .. i, nil, "--shard", i .. "/3")
        files[i] = file.read(folder .. "/shard" .. i)
      end
      local sweeps, repeats = require("ropelab.report.merge").files(files)
      assert.same({ 6, 0 }, { #sweeps, repeats })
      for _, sweep in ipairs(sweeps) do
        assert.equal(size_of(sweep) + 2 / 16, sweep.rows[2].max_abs)
      end
    end)
  end)

  it("are known by their closures in a while loop", function()
    local loop = "local left = shuffled { 1, 2, 3 } while left[1] do calls = 0 "
      .. "sweep(table.remove(left)) end"
    with_loop(loop, function(run)
      run "a"
      assert.same({ status = 0, stdout = "", stderr = "" }, run("a", { REVERSE = 1 }))
    end)
  end)

  it("are known by their code, where their functions start on one line", function()
    local loop = "local left = shuffled { function() return 1 end, function() return 2.5 end } "
      .. "for i = 1, 2 do local size_of = left[i] "
      .. "local function check() return { ok = true, max_abs = size_of() } end "
      .. "local rows = rl.sweep({ mode = 'wall', budget_us = 1, case = function() "
      .. "return { impls = { k = function() end }, check = check } end }).rows "
      .. "assert(rows[1].max_abs == size_of()) end"
    with_loop(loop, function(run)
      run "a"
      assert.same({ status = 0, stdout = "", stderr = "" }, run("a", { REVERSE = 1 }))
    end)
  end)

  for name, loop in pairs {
    ["an item that names them has a field"] = [[
      local now = rl.clock_us()
      for _, item in ipairs { { name = "x", at = now }, { name = "y", at = now } } do
        rl.sweep { name = item.name .. " kernel", grid = { n = { 1, 2 } }, mode = "wall",
          budget_us = 1, case = function(p)
            if p.n == 2 and item.at and os.getenv "CRASH" then ffi.C.raise(9) end
            return { impls = { k = function() end } }
          end }
      end]],
    ["an outer loop has a value"] = "for _ in ipairs { rl.clock_us() } do sweep(1) sweep(2) end",
  } do
    it("keep their rows though " .. name .. " that differs in every run", function()
      with_loop(loop, function(run, folder)
        run("crashed", { CRASH = 1 })
        run "a"
        assert.same({ status = 0, stdout = "", stderr = "" }, run "a")
        for _, path in ipairs { "/crashed", "/a" } do
          assert.equal(5, support.count(support.read(folder .. path), "\n"))
        end
        local files = {}
        for i = 1, 2 do
          run("shard" .. i, nil, "--shard", i .. "/2")
          files[i] = file.read(folder .. "/shard" .. i)
        end
        assert.equal(2, #require("ropelab.report.merge").files(files))
      end)
    end)
  end

  it("are refused where nothing tells them apart", function()
    with_loop("for _ in pairs { [{}] = true, [{}] = true } do sweep(1) end", function(run, folder)
      assert.equal(0, run("a").status)
      assert.matches("cannot be told apart", run("a").stderr)
      local compared = support.ropelab({ "compare", "a", "a" }, { cwd = folder })
      assert.matches("cannot be told apart", compared.stderr)
    end)
    with_loop(LOOPS.pairs, function(run, folder)
      run "a"
      support.write(folder .. "/a", (support.read(folder .. "/a"):gsub('"identity":%b{},', "")))
      local result = run "a"
      assert.equal(1, result.status)
      assert.matches("cannot be told apart", result.stderr)
    end)
  end)
end)

describe("restarts", function()
  it("do not repeat the checks of many implementations", function()
    local code = [[
      local ffi = require "ffi"
      ffi.cdef "int raise(int);"
      local impls = {}
      for i = 1, 100 do
        impls[i] = { "k" .. i, function() if i % 5 == 0 then ffi.C.raise(9) end end }
      end
      local log = io.open("checks", "a")
      log:setvbuf "no"
      local function check() log:write "x" return true end
      local results = rl.sweep { mode = "wall", budget_us = 1, case = function()
        return { impls = impls, check = check }
      end }
      for i, row in ipairs(results.rows) do assert((row.status == "ok") == (i % 5 > 0)) end
      print(#results.rows, #io.open("checks"):read "*a" < 300)]]
    local result = support.ropelab({ "--device", "cpu", "-e", code }, { files = {} })
    assert.equal("100\ttrue\n", result.stdout)
  end)

  it("decode no earlier row again", function()
    local code = [[
      local ffi, json = require "ffi", require "ropelab.base.json"
      ffi.cdef "int raise(int);"
      local decode, decoded = json.decode, 0
      function json.decode(...) decoded = decoded + 1 return decode(...) end
      rl.sweep { grid = { n = { 1, 2, 3, 4 } }, mode = "wall", budget_us = 1, case = function(p)
        return { impls = { k = function() if p.n == 4 then ffi.C.raise(9) end end } }
      end }
      print(decoded)]]
    local result = support.ropelab({ "--device", "cpu", "--out", "r", "-e", code }, { files = {} })
    assert.equal("0\n", result.stdout)
  end)
end)
