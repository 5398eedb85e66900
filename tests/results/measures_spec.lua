local Row = require "ropelab.results.row"
local file = require "ropelab.results.file"
local measures = require "ropelab.results.measures"
local refuses = require "support.refuses"
local report = require "ropelab.report"
local saved = require "report.saved"

describe("a new entry in the table of measures", function()
  local sweep
  before_each(function()
    local entry = { name = "rows_per_us", type = "number", timed = true }
    entry.title, entry.chart = "rows/us", "rate"
    table.insert(measures.ALL, entry)
    local row = Row.new("s", { n = 1 }, "mine")
    local timing = { mode = "steady", median_us = 2, rows_per_us = 37.5, warnings = {} }
    Row.record_timing(row, timing, { check = print })
    sweep = saved.sweep("s", "n", { row })
    sweep.header = { device = "cpu", device_name = "CPU" }
  end)
  after_each(function()
    table.remove(measures.ALL)
  end)

  for format, title in pairs {
    table = "rows/us",
    markdown = "rows/us",
    html = "rows/us",
    svg = "rows/us",
    plot = "rows/us",
    csv = "rows_per_us,cause",
    json = "rows_per_us",
  } do
    it("reaches the format " .. format, function()
      local text = report.formats[format].render({ sweep }, {})
      assert.matches(title, text, 1, true)
      assert.matches("37.5", text, 1, true)
    end)
  end

  it("is saved, and checked when it is read", function()
    local text = saved.text { sweep }
    assert.equal(37.5, file.scan(text, "here").finished[1][1][1].rows_per_us)
    refuses("here:2: rows_per_us must be a number", function()
      file.scan(text:gsub("37%.5", "true"), "here")
    end)
  end)
end)
