local formats = require("ropelab.report").formats
local saved = require "report.saved"
local support = require "support"

local count, row, sweep = support.count, saved.row, saved.sweep
local FOR_PEOPLE = { "table", "markdown", "html", "svg", "plot" }

local function render(format, ...)
  return formats[format].render({ ... }, { width = 200 })
end

local function failed(point, impl, status)
  return row(point, impl, nil, { status = status or "wrong", reason = "off by one" })
end

local function grid(axes, points)
  local rows = {}
  for i, point in ipairs(points) do
    rows[i] = row(point, "x", i)
  end
  local results = sweep("g", nil, rows)
  results.outline.axes = axes
  return results
end

describe("a failed row", function()
  it("is the first thing on the page, even from a later sweep", function()
    local good = sweep("good", "n", { row({ n = 1 }, "x", 1) })
    local bad = sweep("bad", "n", { row({ n = 1 }, "x", 1), failed({ n = 2 }, "x", "crashed") })
    local top = render("html", good, bad):match "<body>(.-)<h1>"
    assert.matches("1 of 3 rows failed.*bad: CRASHED x at n=2: off by one", top)
    assert.not_matches("failed", render("html", good):match "<body>.*")
  end)

  it("is marked in a chart that has no room for every value or implementation", function()
    local rows = {}
    for n = 1, 3000 do
      local point, impl = { n = math.ceil(n / 10) }, "x" .. (n - 1) % 10
      rows[n] = n == 20 and failed(point, impl) or row(point, impl, n)
    end
    assert.matches('class="failed"[^<]*<title>WRONG x9 at 2<', render("svg", sweep("s", "n", rows)))
    assert.matches("x9 +WRONG", render("plot", sweep("s", "n", rows)))
  end)

  it("is marked among bars, and where the whole case failed", function()
    for _, name in ipairs { "b", ("long"):rep(12) } do
      local results = sweep("s", "k", { row({ k = "a" }, "x", 1), failed({ k = name }, nil) })
      assert.matches("<title>WRONG x at " .. name, render("svg", results))
      assert.matches("x +WRONG", render("plot", results))
    end
  end)
end)

describe("notes", function()
  for _, format in ipairs { "table", "markdown", "html" } do
    it("are said once in " .. format, function()
      local rows = { row({ n = 0 }, "x", 1, { warnings = { "noisy: unsure" } }) }
      for n = 1, 20 do
        rows[n + 1] = failed({ n = math.ceil(n / 2) }, n % 2 == 0 and "x" or "y")
      end
      local text = render(format, sweep("a", "n", rows), sweep("b", "n", { rows[1] }))
      for _, note in ipairs { "off by one", "unsure", "us: median" } do
        assert.equal(1, count(text, note), note)
      end
      assert.matches("WRONG y at 10 points, the first n=1; x at 10 points", text)
      assert.matches("noisy, as above %(1 of 1 rows", text)
    end)
  end
end)

describe("parameters that move together", function()
  it("are one axis", function()
    local points = {}
    for i = 1, 14 do
      points[i] = { row = "r" .. i, shape = i .. "x128" }
    end
    local text = render("html", grid({ "row", "shape" }, points))
    assert.same({ 1, 1 }, { count(text, "<figure>"), count(text, 'aria%-label="g by') })
    assert.matches("r14 shape=14x128", text)
  end)

  it("leave the panels to those that move apart", function()
    local points = {}
    for i = 0, 7 do
      local seq = 2 ^ (i % 4)
      points[i + 1] = { seq = seq, batch = 8 / seq, dtype = i < 4 and "f32" or "f16" }
    end
    local text = render("html", grid({ "seq" }, points))
    assert.same({ 2, 2 }, { count(text, 'aria%-label="g by'), count(text, ">seq, with batch<") })
  end)
end)

describe("a table", function()
  it("has a line for each row where few implementations share a point", function()
    local rows = {}
    for n = 1, 300 do
      rows[n] = row({ n = n }, "x" .. n, n)
    end
    for _, format in ipairs { "table", "markdown" } do
      local text = render(format, sweep("s", "n", rows))
      assert.is_true(#text < 100 * #rows)
      assert.matches("\n[| ]*300[| ]+x300[| ]+300 ", text)
    end
  end)

  it("shows a seed in full", function()
    local results = sweep("s", "seed", { row({ seed = 2 ^ 60 }, "x", 1) })
    results.header = { seed = 2 ^ 60 }
    assert.matches("seed: 1152921504606846976", render("html", results))
    assert.not_matches("e%+18", render("html", results))
  end)
end)

describe("a report of a tuning", function()
  local function tuning(race_names)
    local search, race = {}, {}
    for n = 1, 2 do
      for k = 1, 20 do
        search[#search + 1] = row({ n = n, candidate = { k = k * 1e14 } }, "x", 30 - k)
      end
      race[#race + 1] = row({ n = n }, race_names[1], 11)
      race[#race + 1] = row({ n = n }, race_names[2], 10)
    end
    return { f = saved.text { sweep("t", nil, search), sweep("t: finalists", nil, race) } }
  end
  local files = tuning { "k=2000000000000000", "k=1900000000000000" }
  local BEST = "best at n=2: k=1900000000000000, 10.0 us"

  for _, format in ipairs(FOR_PEOPLE) do
    it("names the winners once in " .. format, function()
      local script = 'rl.load_results("f"):print {}'
      for _, words in ipairs { { "report", "f" }, { "-e", script } } do
        local result = support.ropelab({ "--format", format, unpack(words) }, { files = files })
        assert.equal(1, count(result.stdout, BEST), result.stderr)
      end
    end)
  end

  it("has a panel for each point, not each candidate", function()
    local page = support.ropelab({ "report", "f", "--format", "html" }, { files = files }).stdout
    assert.equal(2, count(page, 'aria%-label="t by candidate'))
  end)

  it("knows finalists whose names have exponents", function()
    local older = tuning { "k=2e+15", "k=1.9e+15" }
    assert.matches(BEST, support.ropelab({ "report", "f" }, { files = older }).stdout)
  end)
end)
