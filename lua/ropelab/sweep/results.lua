-- The outcome of a sweep: rows, and how to lay them out.
local report = require "ropelab.report"
local settings = require "ropelab.settings"
local validate = require "ropelab.validate"

---@class ropelab.Results
---@field name string
---@field rows ropelab.Row[] one for each point and implementation, in running order
---@field baseline? string the implementation that speed-ups are measured against
---@field outline ropelab.Outline for renderers; not a stable interface
local Results = { __name = "set of results" }
Results.__index = Results

local PRINT_OPTIONS = validate.set { "format", "width" }

---Writes the results to standard output. The format defaults to `--format`, else "table", and the
---width to the variable `COLUMNS`, else 80.
---@param options? { format?: string, width?: integer }
function Results:print(options)
  if getmetatable(self) ~= Results then
    validate.fail("print", "self", "a set of results (call it with a colon)", self)
  end
  options = validate.options("print", options, PRINT_OPTIONS)
  local format = options.format == nil and (settings.format or "table") or options.format
  local render = validate.choice("print", "format", format, report.formats)
  if options.width ~= nil then
    validate.integer("print", "width", options.width, 1)
  end
  io.write(render(self, options.width), "\n")
  io.flush()
end

---@return string
function Results:__tostring()
  return report.formats.table(self)
end

return Results
