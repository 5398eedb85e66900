local json = require "ropelab.base.json"
local saved = require "report.saved"
local support = require "support"

local row, sweep = saved.row, saved.sweep

local POINTS = { { n = 1 }, { n = 2 }, { n = 3 } }

local function shard(n, median_us, header)
  return saved.text({ sweep("s", "n", { row(POINTS[n], "x", median_us) }, POINTS) }, header)
end

local function run(files, ...)
  return support.ropelab({ ... }, { files = files })
end

describe("ropelab report", function()
  it("merges shards in the order of their points, and names what is missing", function()
    local files = { a = shard(3, 30), b = shard(1, 10, { device = "cuda:1" }) }
    local result = run(files, "report", "a", "b")
    assert.equal(0, result.status, result.stderr)
    assert.matches("\n1 | 10.0 .*\n3 | 30.0 .*MISSING n=2", result.stdout)
    assert.matches('missing from "s": 1\n  n=2\n', result.stderr)
  end)

  it("keeps the later of two rows", function()
    local result = run({ a = shard(1, 10), b = shard(1, 20) }, "report", "a", "b", "--format=json")
    local rows = json.decode(result.stdout, "stdout")
    assert.same({ 1, 20 }, { #rows, rows[1].median_us })
    assert.matches("appear twice", result.stderr)
  end)

  for message, header in pairs {
    ["different devices"] = { device_name = "GPU B" },
    ["different scripts"] = { script = "t.lua", script_hash = "2" },
    ["different versions"] = { script_hash = "2" },
  } do
    it("merges files of " .. message .. " only when forced", function()
      local files = { a = shard(1, 10), b = shard(2, 20, header) }
      local refused, forced =
        run(files, "report", "a", "b"), run(files, "report", "a", "b", "--force")
      assert.same({ 1, "", 0 }, { refused.status, refused.stdout, forced.status })
      assert.matches(message, refused.stderr)
      assert.matches(message, forced.stderr)
    end)
  end

  it("lets a failure of a whole point and that point's rows replace each other", function()
    local rows = { row(POINTS[1], "x", 1), row(POINTS[1], "y", 2) }
    local crashed = { status = "crashed" }
    local crash = { row(POINTS[1], "x", nil, crashed), row(POINTS[1], nil, nil, crashed) }
    local files =
      { ok = saved.text { sweep("s", "n", rows) }, bad = saved.text { sweep("s", "n", crash) } }
    local function merged(...)
      return json.decode(run(files, "report", "--format=json", ...).stdout, "stdout")
    end
    assert.same(rows, merged("bad", "ok"))
    assert.same(crash, merged("ok", "bad"))
  end)

  it("refuses shards whose script had different arguments", function()
    local files = {
      a = shard(1, 10, { shard = "1/2", arguments = { "small" } }),
      b = shard(2, 20, { shard = "2/2", arguments = { "large" } }),
    }
    local result = run(files, "report", "a", "b")
    assert.equal(1, result.status)
    assert.matches("different arguments ({small} and {large})", result.stderr, 1, true)
  end)

  it("draws one chart", function()
    local words =
      { "report", "a", "--format=svg", "--axis=n", "--where=n=1.0", "--metric=median_us" }
    assert.matches(
      "s by n on GPU A.*x at 1: 10.0 us",
      run({ a = shard(1, 10) }, unpack(words)).stdout
    )
  end)

  it("refuses bad input without a traceback", function()
    for message, case in pairs {
      ["missing argument"] = { 2 },
      ["cannot read absent"] = { 1, "absent" },
      ["not a results file"] = { 1, "junk" },
      ["need --format svg"] = { 2, "a", "--axis=n" },
      ['no sweep is named "t"'] = { 2, "a", "--sweep=t" },
      ["does not apply"] = { 2, "a", "--set=n=1" },
    } do
      local result = run({ a = shard(1, 10), junk = "a,b\n" }, "report", unpack(case, 2))
      assert.equal(case[1], result.status, message)
      assert.matches(message, result.stderr, 1, true)
      assert.not_matches("traceback", result.stderr)
    end
  end)
end)
