local formats = require("ropelab.report").formats
local json = require "ropelab.base.json"
local saved = require "report.saved"
local support = require "support"

local count, row, sweep = support.count, saved.row, saved.sweep

local function render(format, sweeps, options)
  return formats[format].render(sweeps, options or {})
end

local function two_sweeps()
  return {
    sweep("a", "n", { row({ n = -1 }, "x", 1 / 3) }),
    sweep("b", "mode", { row({ mode = "m" }, "y", 2) }),
  }
end

local function marked_up()
  local name = '<b>&"|*x*'
  local failed = row({ [name] = 2 }, name, nil, { status = "error", reason = name .. "\nmore\255" })
  return { sweep(name, name, { row({ [name] = name }, name, 2, { warnings = { name } }), failed }) }
end

local function grid()
  local rows = {}
  for _, dtype in ipairs { "f32", "bf16" } do
    for _, seq in ipairs { 1, 2 } do
      rows[#rows + 1] = row({ dtype = dtype, seq = seq }, "x", 2 * seq)
    end
  end
  return sweep("g", "seq", rows)
end

describe("CSV", function()
  it("has one header for all sweeps, distinct titles and every digit", function()
    local text = render("csv", two_sweeps())
    assert.matches("^sweep,params.mode,n,impl,status,mode,median_us,[^\n]*\na,,%-1,x,ok,", text)
    assert.equal(1 / 3, tonumber(text:match "steady,([^,]*)"))
    assert.matches("\nb,m,,y,ok,steady,2,", text)
  end)

  it("quotes text and defuses formulas", function()
    for name, cell in pairs {
      ["=1+1"] = "'=1+1",
      ["+1"] = "'+1",
      ["-a"] = "'-a",
      [" @a"] = "' @a",
      ['a,"b"\nc'] = '"a,""b""\nc"',
    } do
      local text = render("csv", { sweep(name, nil, { row({ [name] = name }, name, 1) }) })
      assert.matches("sweep," .. cell .. ",impl", text, 1, true)
      assert.matches(("\n%s,%s,%s,ok"):format(cell, cell, cell), text, 1, true)
    end
  end)
end)

describe("JSON", function()
  it("is one array of all the rows", function()
    local sweeps = two_sweeps()
    assert.same({ sweeps[1].rows[1], sweeps[2].rows[1] }, json.decode(render("json", sweeps), ""))
  end)

  it("stays strict with an infinite error, stray bytes and no parameters", function()
    local wrong = row({}, "x", nil, { status = "wrong", max_abs = math.huge, reason = "é\200" })
    local text = render("json", { sweep("a", nil, { wrong }) })
    assert.matches('"max_abs":"Infinity","params":{},"reason":"é\239\191\189"', text, 1, true)
  end)
end)

describe("Markdown", function()
  it("has a column for each measure, and marks a speed-up that is within the noise", function()
    local tie = row(
      { n = 1 },
      "b",
      2,
      { ratio = 0.5, ratio_to = "a", floor_us = 1.5, verdict = "unresolved" }
    )
    local text = render("markdown", { sweep("s", "n", { row({ n = 1 }, "a", 4), tie }) })
    assert.matches("up to 1.50 us.*~: not shown", text)
    assert.matches("| n | a us | a GB/s | a copy | b us | b GB/s | b copy | b speedup |", text)
    assert.matches("| 1 | 4.00 | 250 | 25.0% | 2.00 | 500 | 50.0% | \\~2.00x |", text, 1, true)
  end)

  it("does not count the baseline as tied with itself", function()
    local own = row({ n = 1 }, "a", 2, { ratio = 1, ratio_to = "a", verdict = "same" })
    assert.not_matches("~", render("markdown", { sweep("s", "n", { own }) }))
  end)

  it("keeps users' text as text", function()
    local text = render("markdown", marked_up())
    assert.matches('&lt;b&gt;&amp;"\\|\\*x\\* more', text, 1, true)
    assert.equal(0, count(text, "<") + count(text, '"|') + count(text, "[^\\]%*"))
  end)
end)

describe("HTML and SVG", function()
  for _, format in ipairs { "html", "svg" } do
    it("keep users' text as text in " .. format, function()
      local text = render(format, marked_up())
      assert.matches("&lt;b&gt;&amp;&quot;", text)
      assert.equal(0, count(text, "<b>") + count(text, "\255"))
    end)
  end

  it("draw each axis, with a panel for each other value and the copy limit", function()
    local results = grid()
    table.insert(results.outline.sections, { axis = "dtype", points = { results.points[1] } })
    local text = render("html", { results })
    assert.equal(2, count(text, "<figure>"))
    assert.equal(3, count(text, "<title>copy limit"))
    assert.equal(0, count(text, "<script") + count(text, "http") + count(text, "nan"))
  end)

  it("put the marks and the limit at their values", function()
    local text = render("svg", { grid() }, { where = { dtype = "f32" } })
    local function tick(label)
      return tonumber(text:match("M%d+ ([%d.]+)H[^<]*<text[^>]*>" .. label .. "<"))
    end
    local y = tonumber(text:match "M[%d.]+ ([%d.]+)m[^<]*<title>x at 1: 500 GB/s")
    assert.near((tick(0) + tick(1000)) / 2, y, 0.1)
    assert.equal(tick(1000), tonumber(text:match 'L[%d.]+ ([%d.]+)"[^<]*<title>copy limit'))
    assert.matches('^<svg xmlns=.-<rect width="100%%"', text)
    assert.not_matches("bf16", text)
  end)

  it("draw each axis of a grid", function()
    local results = grid()
    results.outline.axes, results.outline.sections[1].axis = { "dtype", "seq" }, nil
    assert.matches("g by dtype.*g by seq", render("html", { results }))
  end)

  it("bound the page, and say what is left out", function()
    local rows, many = {}, {}
    for n = 1, 3000 do
      rows[n] = row({ n = n }, "x", n)
    end
    local text = render("html", { sweep("big", "n", rows) })
    assert.is_true(#text < 50000)
    assert.matches("100 of 3000 values.*200 of 3000 points", text)
    for i = 1, 2000 do
      many[i] = grid()
    end
    text = render("html", many)
    assert.is_true(#text < 4.1 * 2 ^ 20)
    assert.matches("The page is full", text)
  end)
end)

describe("a text plot", function()
  it("scales the bars and marks the copy", function()
    local wrong = row({ n = 2 }, "x", nil, { status = "wrong" })
    local text = render(
      "plot",
      { sweep("s", "n", { row({ n = 1 }, "x", 2), wrong }) },
      { width = 34 }
    )
    assert.matches("\n1 x      500 ##########          |\n2 x    WRONG\n", text, 1, true)
  end)

  it("says why there is nothing to draw", function()
    for message, options in pairs {
      ['did you mean "seq"'] = { axis = "sek" },
      ["no row has tflops"] = { metric = "tflops" },
      ["no row has a time at dtype=f16"] = { where = { dtype = "f16" } },
    } do
      assert.error_matches(function()
        render("plot", { grid() }, options)
      end, message)
    end
  end)
end)

describe("a script that prints two sweeps", function()
  local SCRIPT = [[
    local sweeps = rl.load_results("f").sweeps
    sweeps[1]:print() sweeps[1]:plot() sweeps[2]:print()
  ]]
  local function run(format, ending)
    local files = { f = saved.text(two_sweeps()) }
    return support.ropelab({ "--format", format, "-e", SCRIPT .. ending }, { files = files })
  end

  for ending, status in pairs { [""] = 0, ["error 'late'"] = 1, ["os.exit(3)"] = 3 } do
    it("writes one JSON document when it ends with status " .. status, function()
      local result = run("json", ending)
      assert.equal(status, result.status, result.stderr)
      assert.equal(2, #json.decode(result.stdout, "stdout"))
      assert.matches("a by n", result.stderr)
    end)
  end

  it("writes one document across a restart", function()
    local result = run("json", "rl.sweep { case = function() os.exit(9) end }:print()")
    local rows = json.decode(result.stdout, "stdout")
    assert.same({ 3, "crashed" }, { #rows, rows[3].status })
  end)

  it("writes one CSV table and one page", function()
    assert.equal(3, count(run("csv", "").stdout, "\n"))
    local page = run("html", "").stdout
    assert.same({ 1, 2 }, { count(page, "<html"), count(page, "<h1>") })
  end)
end)
