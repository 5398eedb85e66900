local number = require "ropelab.base.number"
local render = require "ropelab.report.terminal"

local function timed(point, impl, median_us)
  return {
    params = point,
    impl = impl,
    status = "ok",
    mode = "steady",
    median_us = median_us,
    gbps = 1000 / median_us,
    copy_ratio = 1.9 / median_us,
    max_abs = 1.2e-7,
    warnings = {},
  }
end

local function example()
  local short, long = { seq = 8, dtype = "f32" }, { seq = 1024, dtype = "f32" }
  local wrong =
    { params = long, impl = "new", status = "wrong", reason = "3 differ", warnings = {} }
  return {
    name = "demo",
    baseline = "old",
    rows = { timed(short, "old", 10), timed(short, "new", 2), timed(long, "old", 1250), wrong },
    outline = { axes = {}, sections = { { axis = "seq", points = { short, long } } } },
  }
end

describe("the terminal table", function()
  it("has a column group for each implementation", function()
    local lines = {
      "demo by seq: dtype=f32",
      "",
      "     | old                      | new",
      " seq |   us  GB/s  copy   error |    us GB/s  copy speedup   error",
      "------------------------------------------------------------------",
      "   8 | 10.0   100 19.0% 1.2e-07 |  2.00  500 95.0%   5.00x 1.2e-07",
      "1024 | 1250 0.800  0.2% 1.2e-07 | WRONG    -     -       -       -",
      "",
    }
    local want = table.concat(lines, "\n")
    assert.equal(want, render(example(), 80):sub(1, #want))
  end)

  it("stacks groups that do not fit, and repeats the labels", function()
    local text = render(example(), 44)
    for line in text:gmatch "[^\n]+" do
      assert.is_true(#line <= 44, line)
    end
    assert.matches("\n   8 | 10.0 .*\n   8 |  2.00 ", text)
  end)

  it("explains failures and counts warnings", function()
    local results = example()
    results.rows[1].warnings = { "noisy: unsure" }
    local text = render(results, 80)
    assert.matches("WRONG new at dtype=f32 seq=1024: 3 differ", text, 1, true)
    assert.matches("noisy: unsure (1 of 4 rows)", text, 1, true)
    assert.matches("over old", text)
  end)

  it("says why a point has no speed-up", function()
    local results = example()
    assert.not_matches("No speedup", render(results, 80))
    results.baseline, results.rows[4].status = "new", "skipped"
    assert.matches("No speedup at 1 point where the baseline, new, has no", render(results, 80))
  end)

  it("has a table for each axis, which may share rows", function()
    local results = example()
    table.insert(results.outline.sections, { axis = "dtype", points = { results.rows[1].params } })
    assert.matches("demo by dtype: seq=8\n.*  f32 | 10.0 ", render(results, 80))
  end)

  it("shows three significant digits", function()
    for value, text in pairs {
      [0] = "0",
      [0.01234] = "0.0123",
      [9.876] = "9.88",
      [12345.6] = "12346",
    } do
      assert.equal(text, number.significant(value))
    end
  end)
end)
