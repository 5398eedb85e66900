-- `ropelab compare` with several runs a side.
local changes = require "ropelab.report.changes"
local json = require "ropelab.base.json"
local repeats = require "ropelab.report.repeats"
local saved = require "report.saved"
local spread = require "ropelab.report.spread"
local support = require "support"

local function at(n, median_us, fields)
  return saved.row({ n = n }, "x", median_us, fields)
end

local function file(rows, header, points)
  return saved.text({ saved.sweep("s", "n", rows, points) }, header)
end

-- Each side is a list of files' texts, or of the times of a lone row.
local function compare(old, new, ...)
  local files, words = {}, { "compare", ... }
  for _, side in ipairs { { "old", old }, { "new", new } } do
    words[#words + 1] = "--" .. side[1]
    for i, run in ipairs(side[2]) do
      words[#words + 1] = side[1] .. i
      files[side[1] .. i] = type(run) == "number" and file { at(1, run) } or run
    end
  end
  return support.ropelab(words, { files = files })
end

local function outcome(old, new, ...)
  local result = compare(old, new, ...)
  return result.status .. " " .. (result.stdout:match "Rows: (.-)%." or result.stderr)
end

describe("ropelab compare, with several runs a side,", function()
  it("judges by the spread between the runs, and not by their intervals", function()
    assert.equal("1 1 slower", outcome({ 100, 101, 102 }, { 110, 111, 112 }))
    assert.equal("0 1 faster", outcome({ 110, 111, 112 }, { 100, 101, 102 }))
    assert.equal("0 1 unresolved", outcome({ 100, 130, 160 }, { 115, 150, 170 }))
    assert.equal("0 1 unchanged", outcome({ 100, 101, 102 }, { 101, 102, 400 }))
    assert.equal(
      "0 1 unresolved",
      outcome({ 100, 100, 100, 100, 100 }, { 100, 100, 300, 300, 300 })
    )
    assert.equal("1 1 slower", outcome({ 100, 101, 102 }, { 200 }))
  end)

  it("counts a row as broken if any new run failed and any old one did not", function()
    local wrong = file { at(1, nil, { status = "wrong" }) }
    local crashed = file { saved.row({ n = 1 }, nil, nil, { status = "crashed" }) }
    for _, bad in ipairs { wrong, crashed } do
      assert.equal("1 1 broken", outcome({ 10, 10 }, { 10, bad, 10 }))
      assert.equal("1 1 broken", outcome({ bad, 10 }, { bad, bad }))
      assert.equal("0 1 failing", outcome({ bad, bad }, { 10, bad }))
    end
  end)

  it("takes shards for parts of a run, and misses one that is absent", function()
    local function shard(n, time)
      return file({ at(n, time) }, { shard = n .. "/2" }, { { n = 1 }, { n = 2 } })
    end
    local old = { shard(1, 10), shard(2, 50), shard(2, 51), shard(1, 11) }
    local new = { shard(1, 10), shard(1, 11), shard(2, 100), shard(2, 101) }
    local worst = json.decode(compare(old, new, "--format=json").stdout, "stdout")[1]
    assert.same(
      { "slower", 2, 2, 2 },
      { worst.change, worst.params.n, worst.old_runs, worst.new_runs }
    )
    for _, part in ipairs { { new[1], new[2] }, { new[1], new[2], old[2] } } do
      local result = compare(old, part)
      assert.equal(1, result.status)
      assert.matches("lacks its shard 2/2", result.stderr)
    end
    assert.equal(0, compare({ old[1], old[4] }, { new[1], new[2] }).status)
  end)

  it("fails if one of the new runs died", function()
    local result = compare({ 10, 10 }, { 10, file({ at(1, 10) }, { finished = false }) })
    assert.equal(1, result.status)
    assert.matches("new2 is unfinished", result.stderr)
  end)

  it("does not take unlike runs for repeats", function()
    local result = compare({ 10, file({ at(1, 10) }, { device_name = "B" }) }, { 10 })
    assert.equal(1, result.status)
    assert.matches("old1 and old2 are on one side, but come from different devices", result.stderr)
    result = compare({ 10 }, { 10, file { at(1, 10, { mode = "cold" }) } })
    assert.matches("1 incomparable", result.stdout)
  end)

  it("refuses files whose side is unclear", function()
    local files = { a = file { at(1, 1) }, b = file { at(1, 1) } }
    for _, line in ipairs { "a", "a b b", "--old a", "a --new b", "--old a ./a --new b" } do
      local words = { "compare" }
      for word in line:gmatch "%S+" do
        words[#words + 1] = word
      end
      assert.equal(2, support.ropelab(words, { files = files }).status, line)
    end
  end)
end)

describe("the spread between runs", function()
  it("uses Student's distribution", function()
    for degrees, quantile in pairs { [1] = 12.706, [2] = 4.303, [5] = 2.571, [8] = 2.306 } do
      assert.near(quantile, spread.student(0.025, degrees), 0.001)
    end
  end)

  local state
  local function uniform()
    state = state * 16807 % 2147483647
    return state / 2147483647
  end

  -- A busy machine: some runs are slow for the most part, and a few times are wild.
  local function busy()
    local share = uniform() < 0.2 and 0.7 or 0.1
    return function()
      return (1 + 0.2 * uniform())
        * (uniform() < share and 1.4 or 1)
        * (uniform() < 0.03 and 2 + 30 * uniform() or 1)
    end
  end

  local function quiet()
    return function()
      return 1 + 0.1 * (uniform() + uniform() + uniform())
    end
  end

  -- How many of 100 comparisons fail, where the first `slowed` rows take twice as long.
  local function failures(machine, count, slowed)
    local function side(doubled)
      local files = {}
      for run = 1, 3 do
        local rows, noise = {}, machine()
        for n = 1, count do
          local time = 10 * n * noise() * (n <= doubled and 2 or 1)
          rows[n] = saved.row({ n = n }, n <= count / 2 and "x" or "y", time)
        end
        local sweep = saved.sweep("s", "n", rows)
        sweep.header, sweep.number = {}, 1
        files[run] = { header = sweep.header, sweeps = { sweep } }
      end
      return repeats.fold(files, true)
    end
    local failed = 0
    state = 20240229
    for _ = 1, 100 do
      failed = failed + math.min(1, #changes.between(side(0), side(slowed), 0.05).slower)
    end
    return failed
  end

  it("fails identical code at most 1 time in 20, however many rows there are", function()
    for _, count in ipairs { 1, 16, 64 } do
      assert.is_true(failures(busy, count, 0) <= 5, count .. " rows, busy")
      assert.is_true(failures(quiet, count, 0) <= 5, count .. " rows, quiet")
    end
  end)

  it("always fails a kernel that is twice as slow, and on a quiet machine one row", function()
    assert.equal(100, failures(busy, 16, 8))
    assert.equal(100, failures(quiet, 64, 1))
  end)
end)
