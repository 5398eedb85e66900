-- The outcome of a sweep: rows, and how to lay them out.
local disk = require "ropelab.base.disk"
local isolation = require "ropelab.sweep.isolation"
local deferred = require "ropelab.report.deferred"
local measures = require "ropelab.results.measures"
local params = require "ropelab.base.params"
local report = require "ropelab.report"
local settings = require "ropelab.base.settings"
local unreported = require "ropelab.sweep.unreported"
local validate = require "ropelab.base.validate"

---@class ropelab.Results
---@field name string
---@field rows ropelab.Row[] one for each point and implementation, in running order
---@field points ropelab.Params[] all that the sweep has, in every shard
---@field baseline? string the implementation that speed-ups are measured against
---@field outline ropelab.Outline for renderers; not a stable interface
---@field identity? ropelab.Identity tells it from other sweeps; not a stable interface
---@field header? ropelab.Header where the rows were measured
---@field sweeps? ropelab.Results[] from `rl.load_results`: each sweep of the file
---@field tunings? ropelab.Tuned[] from `rl.load_results`: each search of the file
---@field winners? string[] paragraphs that name them, shared by the two sweeps of a tuning
---@field missing? ropelab.Params[] from `rl.load_results`: a sweep's points that have no rows
local Results = { __name = "set of results" }
Results.__index = Results

---@class ropelab.PrintOptions
---@field format? string
---@field width? integer default: the variable `COLUMNS`, else 80
---@field file? string a path to write, in place of standard output

---@class ropelab.PlotOptions: ropelab.PrintOptions, ropelab.ChartOptions

local PRINT_OPTIONS = validate.set { "format", "width", "file" }
local PLOT_OPTIONS = validate.set(PRINT_OPTIONS, { "axis", "metric", "where" })
local PLOT_FORMATS = { plot = report.formats.plot, svg = report.formats.svg }

---@param where string
---@param self any
---@param options any
---@param known table<string, true>
---@return table
local function read_options(where, self, options, known)
  if getmetatable(self) ~= Results then
    validate.fail(where, "self", "a set of results (call it with a colon)", self)
  end
  options = validate.options(where, options, known)
  if options.width ~= nil then
    validate.integer(where, "width", options.width, 1, 10000)
  end
  for _, name in ipairs { "file", "axis", "format" } do
    if options[name] ~= nil then
      validate.type(where, name, options[name], "string")
    end
  end
  if options.metric ~= nil then
    validate.choice(where, "metric", options.metric, measures.charted())
  end
  if options.where ~= nil then
    params.check("where", validate.type(where, "where", options.where, "table"))
  end
  return options
end

---@param where string
---@param document string
---@param path? string
---@param stream file*
local function deliver(where, document, path, stream)
  if path then
    disk.replace(where, path, function(write)
      write(document .. "\n")
    end)
  else
    stream:write(document, "\n")
    stream:flush()
  end
end

---@return boolean
local function is_supervised_point()
  return settings.supervised == true and isolation.is_busy()
end

---Writes the results, in the format of `--format` unless one is given, else as a table. Under
---`--format` csv, json, html or svg, all that a script prints makes one document when it ends.
---@param options? ropelab.PrintOptions
function Results:print(options)
  options = read_options("print", self, options, PRINT_OPTIONS)
  local name = options.format or settings.format or "table"
  local format = validate.choice("print", "format", name, report.formats)
  local sweeps = self.sweeps or { self }
  unreported.shown(options.file and {} or sweeps)
  if format.whole and name == settings.format and not (options.file or settings.interactive) then
    for _, sweep in ipairs(sweeps) do
      deferred.add(format, sweep, is_supervised_point)
    end
  else
    deliver("print", format.render(sweeps, options), options.file, io.output())
  end
end

---Draws a chart for each varied axis: as text, or as one image with `format = "svg"`. Where
---`--format` has given standard output to another format, text goes to standard error.
---@param options? ropelab.PlotOptions
function Results:plot(options)
  options = read_options("plot", self, options, PLOT_OPTIONS)
  local format = validate.choice("plot", "format", options.format or "plot", PLOT_FORMATS)
  local taken = settings.format and settings.format ~= "table" and settings.format ~= "plot"
  local stream = taken and not format.whole and io.stderr or io.output()
  deliver("plot", format.render(self.sweeps or { self }, options), options.file, stream)
end

---@return string
function Results:__tostring()
  unreported.shown(self.sweeps or { self })
  return report.formats.table.render(self.sweeps or { self }, {})
end

return Results
