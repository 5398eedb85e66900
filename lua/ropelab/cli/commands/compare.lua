local argparse = require "argparse"
local errors = require "ropelab.base.errors"
local settings = require "ropelab.base.settings"
local status = require "ropelab.base.status"
local validate = require "ropelab.base.validate"

---@param text string a percentage
---@return number # a fraction
local function read_threshold(text)
  local digits, sign = text:match "^([%d.]+)(%%?)$"
  local percent = tonumber(digits or "")
  if not percent then
    status.stop(status.USAGE, 'compare: --threshold must be a percentage such as 5, got "%s"', text)
  elseif percent > 0 and percent < 1 and sign == "" then
    local template = "compare: --threshold is a percentage; for %s write %g%% or %g%%"
    status.stop(status.USAGE, template, text, 100 * percent, percent)
  end
  return percent / 100
end

---@param args string[]
---@return integer
local function run(args)
  local command, merge = require "ropelab.cli.command", require "ropelab.report.merge"
  local parser = argparse "ropelab compare"
  parser:argument "old"
  parser:argument "new"
  parser:option("--threshold"):argname("PERCENT"):default "5"
  local options = command.parse("compare", parser, args)
  local threshold, formats = read_threshold(options.threshold), require "ropelab.report.comparison"
  local render = formats[settings.format or "table"]
  if not render then
    local names = table.concat(validate.sorted_keys(formats), ", ")
    status.stop(status.USAGE, "compare: --format must be one of %s, got %s", names, settings.format)
  end

  local old, new = command.read("compare", options.old), command.read("compare", options.new)
  local before, after = merge.device(old.header), merge.device(new.header)
  if before ~= after then
    errors.warn("compare: the devices differ: %s, then %s", before, after)
  end
  local found = require("ropelab.report.changes").between(old.sweeps, new.sweeps, threshold)
  command.print("compare", render(found, threshold))
  local unfinished = require "ropelab.report.unfinished"
  local lost = unfinished.lost(old, new)
  if unfinished.is(old) then
    errors.warn("compare: %s is unfinished", options.old)
  end
  if lost > 0 then
    local template = "compare: %s is unfinished, and lacks %d of the points in %s; "
      .. "finish its run with --resume"
    status.stop(status.FAILED, template, options.new, lost, options.old)
  elseif unfinished.is(new) then
    errors.warn("compare: %s is unfinished", options.new)
  end
  local regressions = #found.broken + #found.slower
  if regressions + #found.faster + #found.unchanged + #found.fixed + #found.failing == 0 then
    status.stop(status.FAILED, "compare: the files share no row that can be compared")
  end
  return regressions > 0 and status.FAILED or status.OK
end

---@type ropelab.Command
return {
  name = "compare",
  usage = "OLD NEW [--threshold PERCENT]",
  summary = "fail if a row broke, or slowed past the threshold",
  takes_format = true,
  run = run,
}
