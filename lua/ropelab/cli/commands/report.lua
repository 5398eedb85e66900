local argparse = require "argparse"
local errors = require "ropelab.base.errors"
local settings = require "ropelab.base.settings"
local status = require "ropelab.base.status"
local validate = require "ropelab.base.validate"

local MOST_NAMED = 10

---@return table
local function new_parser()
  local parser = argparse "ropelab report"
  parser:argument("files"):argname("FILE"):args "+"
  parser:flag "--force"
  parser:option("--sweep"):argname "NAME"
  parser:option("--axis"):argname "NAME"
  parser
    :option("--metric")
    :choices(validate.sorted_keys(require("ropelab.results.measures").charted()))
  parser:option("--where"):argname("NAME=VALUE"):count "*"
  return parser
end

---@param options table
---@param format string
---@return ropelab.ChartOptions
local function chart_options(options, format)
  local chosen = { axis = options.axis, metric = options.metric }
  for _, condition in ipairs(options.where) do
    local name, value = condition:match "^([^=]+)=(.+)$"
    if not name then
      status.stop(status.USAGE, 'report: --where must be NAME=VALUE, got "%s"', condition)
    end
    chosen.where = chosen.where or {}
    chosen.where[name] = value
  end
  if next(chosen) and format ~= "svg" and format ~= "plot" then
    status.stop(status.USAGE, "report: --axis, --metric and --where need --format svg or plot")
  end
  return chosen
end

---@param paths string[]
---@param force? boolean
---@return ropelab.ResultsFile[]
local function read_files(paths, force)
  local files = {}
  for i, path in ipairs(paths) do
    files[i] = require("ropelab.cli.command").read("report", path)
    local conflict = require("ropelab.report.merge").conflict(files[1].header, files[i].header)
    local complaint = conflict
      and ("report: %s and %s come from %s"):format(paths[1], path, conflict)
    if conflict and not force then
      status.stop(status.FAILED, "%s; --force merges them all the same", complaint)
    elseif conflict then
      errors.warn("%s", complaint)
    end
  end
  local edited = require("ropelab.report.merge").edited_input(files)
  if edited then
    errors.warn("report: the files' rows were made with different versions of %s", edited)
  end
  return files
end

---@param sweeps ropelab.Results[]
---@param name string
---@return ropelab.Results[]
local function only(sweeps, name)
  local kept, names = {}, {}
  for _, sweep in ipairs(sweeps) do
    kept[#kept + 1], names[sweep.name] = sweep.name == name and sweep or nil, true
  end
  if #kept == 0 then
    status.stop(
      status.USAGE,
      'report: no sweep is named "%s"; %s',
      name,
      validate.suggest(name, names)
    )
  end
  return kept
end

---@param sweep ropelab.Results
local function warn_of_missing(sweep)
  local missing, lines = sweep.missing or {}, {}
  for i = 1, math.min(#missing, MOST_NAMED) do
    local name = require("ropelab.report.tables").point_name(missing[i])
    lines[i] = "\n  " .. require("ropelab.report.text").line(name)
  end
  if #missing > MOST_NAMED then
    lines[#lines + 1] = ("\n  and %d more, which the table format names"):format(#missing - #lines)
  end
  if #missing > 0 then
    errors.warn('report: points missing from "%s": %d%s', sweep.name, #missing, table.concat(lines))
  end
end

---@param args string[]
local function run(args)
  local command, format = require "ropelab.cli.command", settings.format or "table"
  local options = command.parse("report", new_parser(), args)
  local chosen = chart_options(options, format)
  local files = read_files(options.files, options.force)
  local sweeps, repeats = require("ropelab.report.merge").files(files)
  if #sweeps == 0 then
    status.stop(status.FAILED, "report: there are no rows in %s", table.concat(options.files, ", "))
  elseif repeats > 0 then
    errors.warn("report: rows that appear twice are taken from the later file: %d", repeats)
  end
  require("ropelab.tune.tuned").find(sweeps)
  sweeps = options.sweep and only(sweeps, options.sweep) or sweeps
  local render = require("ropelab.report").formats[format].render
  command.print("report", command.attempt("report", render, sweeps, chosen))
  for _, sweep in ipairs(sweeps) do
    warn_of_missing(sweep)
  end
end

---@type ropelab.Command
return {
  name = "report",
  usage = "FILE... [--force] [--sweep NAME] [--axis NAME] [--metric NAME] [--where NAME=VALUE]",
  summary = "merge and print results files",
  takes_format = true,
  run = run,
}
