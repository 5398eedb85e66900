-- Renderers, which turn results into text.
local markdown = require "ropelab.report.markdown"
local measures = require "ropelab.results.measures"
local records = require "ropelab.report.records"
local terminal = require "ropelab.report.terminal"

local report = {}

---@class ropelab.RenderOptions: ropelab.ChartOptions
---@field width? integer a wish, for formats that have one

---@class ropelab.ReportFormat
---@field render fun(sweeps: ropelab.Results[], options: ropelab.RenderOptions): string
---@field whole? boolean it is one document, so nothing may follow it

---@return string[] # the columns that CSV always has
local function csv_fields()
  local fields = { "impl", "status" }
  for _, measure in ipairs(measures.ALL) do
    fields[#fields + 1] = not measure.occasional and measure.name or nil
  end
  return table.move({ "cause", "reason", "warnings" }, 1, 3, #fields + 1, fields)
end

---@param render fun(results: ropelab.Results, width?: integer, said: ropelab.Said): string
---@param gap string
---@return ropelab.ReportFormat
local function one_by_one(render, gap)
  return {
    render = function(sweeps, options)
      local parts, said = {}, {}
      for i, results in ipairs(sweeps) do
        parts[i] = render(results, options.width, said)
      end
      return table.concat(parts, gap)
    end,
  }
end

---@param write fun(rows: ropelab.Row[], fields: string[]): string
---@return ropelab.ReportFormat
local function all_rows(write)
  return {
    whole = true,
    render = function(sweeps)
      local rows = {}
      for _, results in ipairs(sweeps) do
        table.move(results.rows, 1, #results.rows, #rows + 1, rows)
      end
      return write(rows, csv_fields())
    end,
  }
end

---By the name that `--format` takes.
---@type table<string, ropelab.ReportFormat>
report.formats = {
  table = one_by_one(terminal, "\n\n"),
  markdown = one_by_one(markdown, "\n"),
  csv = all_rows(records.csv),
  json = all_rows(records.json),
  html = { render = require "ropelab.report.html", whole = true },
  svg = { render = require("ropelab.report.svg").render, whole = true },
  plot = { render = require "ropelab.report.bars" },
}

return report
