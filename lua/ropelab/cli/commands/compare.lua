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
---@return table # with `old` and `new` as lists of paths
local function parse(args)
  local parser = argparse "ropelab compare"
  parser:argument("pair"):argname("FILE"):args "*"
  for _, side in ipairs { "--old", "--new" } do
    parser:option(side):argname("FILE"):args("+"):count("*"):action "concat"
  end
  parser:option("--threshold"):argname("PERCENT"):default "5"
  parser:flag "--correctness-only"
  parser:flag "--fail-on-removed"
  local options = require("ropelab.cli.command").parse("compare", parser, args)
  local pair, old, new = options.pair, options.old or {}, options.new or {}
  if #pair == 2 and #old + #new == 0 then
    options.old, options.new = { pair[1] }, { pair[2] }
  elseif #pair > 0 or #old == 0 or #new == 0 then
    local template = "compare: give OLD NEW, or --old FILE... --new FILE...\n%s"
    status.stop(status.USAGE, template, parser:get_usage())
  end
  return options
end

---A file that counted twice would pass for runs that agree.
---@param options table
local function refuse_doubles(options)
  local seen = {}
  for _, paths in ipairs { options.old, options.new } do
    for _, path in ipairs(paths) do
      local real = require("ropelab.host").real_path(path) or path
      if seen[real] then
        status.stop(status.USAGE, "compare: %s is given twice", path)
      end
      seen[real] = true
    end
  end
end

---@class ropelab.NamedFile: ropelab.ResultsFile
---@field path string

---@param paths string[]
---@return ropelab.NamedFile[]
local function read_side(paths)
  local files = {}
  for i, path in ipairs(paths) do
    files[i] = require("ropelab.cli.command").read("compare", path) --[[@as ropelab.NamedFile]]
    files[i].path = path
    local conflict = require("ropelab.report.merge").conflict(files[1].header, files[i].header)
    if conflict then
      local template = "compare: %s and %s are on one side, but come from %s"
      status.stop(status.FAILED, template, paths[1], path, conflict)
    end
  end
  return files
end

---@param old ropelab.NamedFile[]
---@param new ropelab.NamedFile
local function require_finished(old, new)
  local unfinished = require "ropelab.report.unfinished"
  local stopped = unfinished.is(new)
  for _, other in ipairs((stopped or not new.header.finished) and old or {}) do
    local lost = unfinished.lost(other, new)
    if lost > 0 then
      local template = "compare: %s is unfinished, and lacks %d of the points in %s; "
        .. "finish its run with --resume"
      status.stop(status.FAILED, template, new.path, lost, other.path)
    end
  end
  if new.header.finished == false then
    local template = "compare: %s is unfinished: its run did not end normally"
    status.stop(status.FAILED, template, new.path)
  elseif stopped then
    errors.warn("compare: %s is unfinished", new.path)
  end
end

---@param found ropelab.Changes
---@param options table
---@return integer
local function verdict(found, options)
  local shared = #found.broken + #found.fixed + #found.failing
  shared = shared + #found.slower + #found.unresolved + #found.faster + #found.unchanged
  if shared + (options.correctness_only and #found.incomparable or 0) == 0 then
    status.stop(status.FAILED, "compare: the files share no row that can be compared")
  end
  local removed, suffix = 0, require("ropelab.tune.tuned").FINAL_SUFFIX
  for _, change in ipairs(found.removed) do
    -- Luck picks among close finalists, and the search has a row for every candidate.
    removed = removed + (change.sweep:sub(-#suffix) == suffix and 0 or 1)
  end
  if options.fail_on_removed and removed > 0 then
    status.stop(status.FAILED, "compare: --fail-on-removed, and rows removed: %d", removed)
  end
  local regressions = #found.broken + (options.correctness_only and 0 or #found.slower)
  return regressions > 0 and status.FAILED or status.OK
end

---@param args string[]
---@return integer
local function run(args)
  local merge, repeats = require "ropelab.report.merge", require "ropelab.report.repeats"
  local options = parse(args)
  local threshold, formats = read_threshold(options.threshold), require "ropelab.report.comparison"
  local render = formats[settings.format or "table"]
  if not render then
    local names = table.concat(validate.sorted_keys(formats), ", ")
    status.stop(status.USAGE, "compare: --format must be one of %s, got %s", names, settings.format)
  end
  local is_pair = #options.pair > 0
  if not is_pair then
    refuse_doubles(options)
  end

  local old, new = read_side(options.old), read_side(options.new)
  local before, after = merge.device(old[1].header), merge.device(new[1].header)
  if before ~= after then
    errors.warn("compare: the devices differ: %s, then %s", before, after)
  end
  local changes = require "ropelab.report.changes"
  local found = changes.between(repeats.fold(old, false), repeats.fold(new, true), threshold)
  require("ropelab.cli.command").print("compare", render(found, threshold))

  for _, file in ipairs(old) do
    if require("ropelab.report.unfinished").is(file) then
      errors.warn("compare: %s is unfinished", file.path)
    end
  end
  for _, file in ipairs(new) do
    require_finished(old, file)
  end
  local shard = not is_pair and repeats.missing_shard(old, new)
  if shard then
    status.stop(status.FAILED, "compare: a new run lacks its shard %s", shard)
  end
  return verdict(found, options)
end

---@type ropelab.Command
return {
  name = "compare",
  usage = "OLD NEW | --old FILE... --new FILE... [--threshold PERCENT] [--correctness-only] "
    .. "[--fail-on-removed]",
  summary = "fail if a row broke, or slowed past the threshold",
  takes_format = true,
  run = run,
}
