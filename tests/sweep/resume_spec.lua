local file = require "ropelab.results.file"
local support = require "support"

-- Two sweeps with one name: 12 points in all, of two rows each.
local SCRIPT = [[
  local rl = require "ropelab"
  local function case(p)
    print("ran " .. p.n)
    os.execute(os.getenv "AT_EACH_POINT" or ":")
    return { args = { rl.zeros { 4 } }, impls = { a = function() end, b = function() end } }
  end
  local first = rl.sweep { vary = { n = { 1, 2, 3, 4, 5, 6, 7 } }, budget_us = 100, case = case }
  local second = rl.sweep { vary = { n = { 8, 9, 10, 11, 12 } }, budget_us = 100, case = case }
  print("rows " .. #first.rows + #second.rows)
]]
local ALL = "1 2 3 4 5 6 7 8 9 10 11 12"

local function points_run(result)
  local found = {}
  for n in result.stdout:gmatch "ran (%d+)" do
    found[#found + 1] = n
  end
  return table.concat(found, " ")
end

-- Calls `body` with a function that runs the script, the path of r.jsonl beside it, and the folder.
local function with_script(body)
  support.with_folder({ ["s.lua"] = SCRIPT }, function(folder)
    body(function(args, env)
      local words = { "s.lua", "--device", "cpu", unpack(args) }
      return support.ropelab(words, { cwd = folder, env = env })
    end, folder .. "/r.jsonl", folder)
  end)
end

local function assert_whole(path)
  local found = {}
  for _, sweep in ipairs(file.read(path).sweeps) do
    for _, row in ipairs(sweep.rows) do
      found[#found + 1] = row.params.n .. row.impl
    end
  end
  assert.equal(ALL:gsub("%d+", "%0a %0b"), table.concat(found, " "))
  assert.equal(25, support.count(support.read(path), "\n"))
end

describe("--out", function()
  it("records the environment, and does not overwrite a file", function()
    with_script(function(run, path)
      assert.equal(0, run({ "--out", path }).status)
      assert_whole(path)
      local header, text = file.read(path).header, support.read(path)
      assert.same({ "cpu", "s.lua", jit.version }, { header.device, header.script, header.luajit })
      local again = run { "--out", path }
      assert.same({ 2, "", text }, { again.status, again.stdout, support.read(path) })
      assert.matches("exists; add %-%-resume", again.stderr)
    end)
  end)

  it("is not shared by two processes", function()
    with_script(function(run, path, folder)
      local rival = "[ -e rival ] || AT_EACH_POINT=: %s s.lua --out r.jsonl --resume >rival 2>&1"
      local env = { AT_EACH_POINT = rival:format(support.quote(support.binary)) }
      assert.equal(0, run({ "--out", path }, env).status)
      assert.matches("another process is writing it", support.read(folder .. "/rival"))
      assert_whole(path)
    end)
  end)
end)

describe("--resume", function()
  it("loses and doubles no row, whenever the sweep is killed", function()
    local seed = os.time()
    math.randomseed(seed)
    local kills = 0
    for _ = 1, 3 do
      with_script(function(_, path, folder)
        local longest, kept = 0.1, ""
        repeat
          longest = longest * 1.2
          local delay = ("%.3f"):format(0.001 + longest * math.random())
          local words = { "timeout", "--foreground", "-s", "KILL", delay, support.binary, "s.lua" }
          table.move({ "--device", "cpu", "--out", path, "--resume" }, 1, 5, #words + 1, words)
          local status =
            support.execute(words, { cwd = folder, env = { AT_EACH_POINT = "sleep 0.02" } }).status
          assert.is_true(status == 0 or status == 137 or status == 124, "seed " .. seed)
          local text = io.open(path) and support.read(path) or ""
          assert.equal(kept, text:sub(1, #kept), "seed " .. seed)
          kept, kills = text:sub(1, file.scan(text, path).whole_bytes), kills + math.min(status, 1)
        until status == 0
        assert_whole(path)
      end)
    end
    assert.is_true(kills >= 3)
  end)

  it("runs just the points that a cut file lacks", function()
    with_script(function(run, path)
      assert.equal(ALL, points_run(run { "--out", path, "--resume" }))
      local text = support.read(path)
      local last_line = #text:match "[^\n]*\n$"
      local cuts = { [#text] = "", [#text - 1] = "12", [#text - last_line] = "12", [9] = ALL }
      cuts[text:find '"params":{"n":8}'] = "8 9 10 11 12"
      for length, wanted in pairs(cuts) do
        support.write(path, text:sub(1, length))
        local result = run { "--out", path, "--resume" }
        assert.same({ 0, wanted }, { result.status, points_run(result) })
        assert.matches("rows 24", result.stdout)
        assert_whole(path)
      end
    end)
  end)

  it("refuses a file from other work, and leaves it as it was", function()
    with_script(function(run, path, folder)
      run { "--out", path }
      local text = support.read(path) .. '{"cut'
      local function refuses(message, contents, ...)
        support.write(path, contents)
        local result = run { "--out", path, "--resume", ... }
        assert.same({ 2, "", contents }, { result.status, result.stdout, support.read(path) })
        assert.matches(message, result.stderr)
      end
      refuses("another device", (text:gsub('"device_name":"', "%0old ")))
      refuses("another shard", text, "--shard", "1/2")
      refuses("other points", text, "--set", "n=1,2")
      refuses("not a results file", "my notes")
      support.write(folder .. "/s.lua", SCRIPT .. "print()")
      refuses("another script", text)
    end)
  end)
end)

describe("--shard", function()
  local function array(id, count, min, max, step)
    local env = {}
    for name, value in pairs { ID = id, COUNT = count, MIN = min, MAX = max, STEP = step } do
      env["SLURM_ARRAY_TASK_" .. name] = value
    end
    return env
  end

  it("deals the points of all sweeps evenly", function()
    with_script(function(run, path)
      for index, wanted in ipairs { "1 4 7 10", "2 5 8 11", "3 6 9 12" } do
        assert.equal(wanted, points_run(run { "--shard", index .. "/3" }))
      end
      assert.equal(0, run({ "--shard", "13/13", "--out", path }).status)
      assert.same({ "13/13", {} }, { file.read(path).header.shard, file.read(path).sweeps })
    end)
  end)

  it("reads a job array with any start and step", function()
    with_script(function(run)
      local arrays = { array(1, 3, 0, 2, 1), array(2, 3, 1, 3, 1), array(15, 3, 5, 25, 10) }
      for _, env in ipairs(arrays) do
        assert.equal("2 5 8 11", points_run(run({ "--shard", "slurm" }, env)))
      end
      assert.matches("one range", run({ "--shard", "slurm" }, array(2, 3, 1, 7, 1)).stderr)
      assert.matches("ID is not set", run({ "--shard", "slurm" }, array(false)).stderr)
    end)
  end)
end)

describe("--dry-run", function()
  it("lists the points that would run, and writes no file", function()
    with_script(function(run, path)
      local result = run { "--dry-run", "--shard", "1/4", "--out", path }
      local listing = "sweep: 2 of 7 points\n  n=1\n  n=5\nsweep: 1 of 5 points\n  n=9\nrows 0\n"
      assert.same({ 0, listing }, { result.status, result.stdout })
      assert.is_nil((io.open(path)))
    end)
  end)
end)

describe("the options of sweeps", function()
  for _, case in ipairs {
    { "--set had no effect", "--set", "n=1", "-e", "" },
    { "--shard had no effect", "--shard", "1/2", "-e", "os.exit(0)" },
    { "--out had no effect", "--out", "r.jsonl", "-e", "rl.points {}" },
    { "--resume needs --out", "--resume", "-e", "" },
    { "does not apply to info", "info", "--dry-run" },
    { "does not work in the REPL", "--timeout", "1" },
    { "positive number of seconds", "--timeout", "0", "-" },
    { "I from 1 to N", "--shard", "0/2", "-" },
    { "I from 1 to N", "--shard", "3/2", "-" },
    { "needs the name of a file", "--out", "--resume", "-" },
    { "cannot write absent/r.jsonl", "--out", "absent/r.jsonl", "-" },
  } do
    it("refuse " .. table.concat(case, " ", 2), function()
      support.with_folder({}, function(folder)
        local result = support.ropelab({ unpack(case, 2) }, { cwd = folder })
        assert.equal(2, result.status)
        assert.matches(case[1], result.stderr, 1, true)
        assert.is_nil((io.open(folder .. "/r.jsonl")))
      end)
    end)
  end

  it("refuse more than a million points before listing them", function()
    local code = "v = {} for i = 1, 1000 do v[i] = i end rl.points{grid = {a = v, b = v, c = v}}"
    local result = support.ropelab { "-e", code }
    assert.matches("1000000000 points are over the limit of 1000000", result.stderr)
  end)
end)
