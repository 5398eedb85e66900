local json = require "ropelab.base.json"
local saved = require "report.saved"
local support = require "support"

local row, sweep = saved.row, saved.sweep

local POINTS = { { n = 1 }, { n = 2 }, { n = 3 } }

local function run(files, ...)
  return support.ropelab({ ... }, { files = files })
end

describe("ropelab compare", function()
  local function compare(old, new, ...)
    local files =
      { old = saved.text { sweep("s", "n", old) }, new = saved.text { sweep("s", "n", new) } }
    return run(files, "compare", "old", "new", ...)
  end
  local function at(n, median_us, fields)
    return row({ n = n }, "x", median_us, fields)
  end

  it("fails only past both the threshold and the noise", function()
    local old = { at(1, 100) }
    assert.equal(1, compare(old, { at(1, 106) }).status)
    assert.equal(0, compare(old, { at(1, 104) }).status)
    assert.equal(1, compare(old, { at(1, 104) }, "--threshold", "3").status)
    assert.equal(0, compare(old, { at(1, 106) }, "--threshold", "10%").status)
    assert.equal(0, compare(old, { at(1, 120, { low_us = 100 }) }).status)
    assert.equal(0, compare(old, { at(1, 50) }).status)
  end)

  it("shows a change that the intervals cannot settle as unresolved", function()
    local wide, narrow = { at(1, 40, { high_us = 130 }) }, { at(1, 120) }
    for _, result in ipairs { compare(wide, narrow), compare(narrow, wide) } do
      assert.equal(0, result.status)
      assert.matches("^Unresolved.*Rows: 1 unresolved%.", result.stdout)
    end
  end)

  it("can gate on correctness alone", function()
    local old, option = { at(1, 10) }, "--correctness-only"
    assert.equal(0, compare(old, { at(1, 20) }, option).status)
    assert.equal(0, compare(old, { at(1, 20, { mode = "cold" }) }, option).status)
    assert.equal(1, compare(old, { at(1, nil, { status = "wrong" }) }, option).status)
    assert.equal(1, compare(old, { at(2, 10) }, option).status)
  end)

  it("can fail on removed rows", function()
    local both, one = { at(1, 10), at(2, 10) }, { at(1, 10) }
    assert.equal(0, compare(both, one).status)
    assert.equal(1, compare(both, one, "--fail-on-removed").status)
    assert.equal(0, compare(one, both, "--fail-on-removed").status)
  end)

  it("does not count a tuning's other finalists as removed", function()
    local name = "t: finalists"
    local function text(...)
      local rows = { ... }
      for _, each in ipairs(rows) do
        each.sweep = name
      end
      return saved.text { sweep(name, "n", rows) }
    end
    local files = { a = text(at(1, 10), at(2, 10)), b = text(at(1, 10)) }
    local result = run(files, "compare", "a", "b", "--fail-on-removed")
    assert.equal(0, result.status, result.stderr)
    assert.matches("1 removed", result.stdout)
  end)

  it("believes a file that says whether its run finished", function()
    local s, t = sweep("s", "n", { at(1, 10) }), sweep("t", "n", { at(1, 10) })
    local function status(sweeps, header, ...)
      local files = { a = saved.text { s, t }, b = saved.text(sweeps, header) }
      return run(files, "compare", "a", "b", ...).status
    end
    assert.equal(1, status({ s }, { finished = false, script_hash = "2" }))
    assert.equal(1, status({ s, t }, { finished = false }, "--correctness-only"))
    assert.equal(0, status({ s }, { finished = true }))
  end)

  it("lists regressions first, the worst at the top, and names rows of one side", function()
    local old = { at(1, 10), at(2, 10), at(3, 10), at(4, 10), at(5, 10) }
    local new = { at(1, 5), at(2, 12), at(3, 20), at(4, nil, { status = "wrong" }), at(6, 10) }
    local order = {}
    for i, found in ipairs(json.decode(compare(old, new, "--format=json").stdout, "stdout")) do
      order[i] = found.change .. found.params.n
    end
    assert.same({ "broken4", "slower3", "slower2", "faster1", "removed5", "added6" }, order)
    local text = compare(old, new).stdout
    assert.matches("^Regressions.*%+100.0%% %(10.0 us to 20.0 us%) s: x at n=3", text)
    assert.matches("Only in the old file\n[^\n]*n=5.*Only in the new file\n[^\n]*n=6", text)
  end)

  it("fails where an unfinished run lacks old points, and only there", function()
    local function first(count, shard_name)
      local rows = { unpack({ at(1, 10), at(2, 10), at(3, 10) }, 1, count) }
      return saved.text({ sweep("s", "n", rows, POINTS) }, { shard = shard_name })
    end
    local result = run({ a = first(3), b = first(1) }, "compare", "a", "b")
    assert.equal(1, result.status)
    assert.matches("b is unfinished, and lacks 2 of the points in a", result.stderr)
    result = run({ a = first(1), b = first(2) }, "compare", "a", "b")
    assert.equal(0, result.status)
    assert.matches("b is unfinished", result.stderr)
    result = run({ a = first(3), b = first(1, "1/3") }, "compare", "a", "b")
    assert.same({ 0, "" }, { result.status, result.stderr })
    assert.equal(1, run({ a = first(3), b = first(1, "1/2") }, "compare", "a", "b").status)
  end)

  it("sees that a run stopped between two sweeps", function()
    local s, t = sweep("s", "n", { at(1, 10) }), sweep("t", "n", { at(1, 10) })
    local files = { a = saved.text { s, t }, b = saved.text { s } }
    assert.matches("b is unfinished, and lacks 1", run(files, "compare", "a", "b").stderr)
    files.b = saved.text({ s }, { script_hash = "2" })
    assert.equal(0, run(files, "compare", "a", "b").status)
  end)

  it("pairs a default that is stated with one that is left out", function()
    local script = [[require("ropelab").sweep { defaults = { seq = 2, heads = 1 }, budget_us = 500,
      case = require("ropelab").rope_case { impls = { "fused" } } }]]
    support.with_folder({ ["s.lua"] = script }, function(folder)
      local function here(...)
        return support.ropelab({ ... }, { cwd = folder, env = support.without_gpu() })
      end
      here("s.lua", "--out=a")
      here("s.lua", "--out=b", "--set=dtype=f32,bf16", "--set=inplace=false")
      local result = here("compare", "a", "b", "--format=json")
      local paired, added = {}, {}
      for _, found in ipairs(json.decode(result.stdout, "stdout")) do
        table.insert(found.ratio and paired or added, found)
      end
      assert.same({ 1, 1, "bf16" }, { #paired, #added, added[1].params.dtype })
    end)
  end)

  it("assumes no default that the two cases do not share", function()
    local old = sweep("s", "n", { at(1, 10) })
    local new = sweep("s", "n", { row({ n = 1, layout = "bshd" }, "x", 10) })
    old.outline.case_defaults, new.outline.case_defaults = { layout = "thd" }, { layout = "bshd" }
    local result = run({ a = saved.text { old }, b = saved.text { new } }, "compare", "a", "b")
    assert.matches("share no row", result.stderr)
  end)

  it("tells sweeps of one name apart in a shard that lacks the first", function()
    local first, second = sweep("s", "n", { at(1, 10) }), sweep("s", "n", { at(1, 100) })
    local part = saved.text({ second }, { shard = "2/2" })
    local files = {
      a = saved.text { first, second },
      b = part:gsub('"sweep_number":1', '"sweep_number":2'),
    }
    local result = run(files, "compare", "a", "b")
    assert.equal(0, result.status, result.stdout)
    assert.matches("1 removed, 1 unchanged", result.stdout)
  end)

  it("counts a point that failed as a whole against each of its rows", function()
    local crashed = row({ n = 1 }, nil, nil, { status = "crashed" })
    local result = compare({ at(1, 10), row({ n = 1 }, "y", 10) }, { crashed })
    assert.equal(1, result.status)
    assert.matches("Rows: 2 broken%.", result.stdout)
  end)

  it("does not pass when nothing can be compared", function()
    for _, new in ipairs { at(2, 10), at(1, 10, { mode = "cold" }) } do
      local result = compare({ at(1, 10) }, { new })
      assert.equal(1, result.status)
      assert.matches("share no row", result.stderr)
    end
  end)

  it("warns when the devices differ", function()
    local sweeps = { sweep("s", "n", { at(1, 10) }) }
    local files = { a = saved.text(sweeps), b = saved.text(sweeps, { device_name = "B" }) }
    local result = run(files, "compare", "a", "b")
    assert.equal(0, result.status)
    assert.matches("devices differ: GPU A, then B", result.stderr)
  end)

  it("refuses a threshold that is unclear", function()
    for _, threshold in ipairs { "0.05", "-1", "nan", "x" } do
      local result = compare({ at(1, 1) }, { at(1, 1) }, "--threshold=" .. threshold)
      assert.equal(2, result.status)
      assert.matches("percentage", result.stderr)
    end
  end)
end)
