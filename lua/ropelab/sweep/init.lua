-- The public face of sweeps: a space gives points, each point gives rows, and rows are rendered.
local Results = require "ropelab.sweep.results"
local schedule = require "ropelab.sweep.schedule"
local describe = require "ropelab.results.header"
local errors = require "ropelab.base.errors"
local job = require "ropelab.sweep.job"
local journal = require "ropelab.sweep.journal"
local plan = require "ropelab.timing.plan"
local points = require "ropelab.sweep.points"
local runner = require "ropelab.sweep.runner"
local settings = require "ropelab.base.settings"
local space = require "ropelab.sweep.space"
local unreported = require "ropelab.sweep.unreported"
local validate = require "ropelab.base.validate"

local sweep = {}

local POINTS_OPTIONS = validate.set(space.OPTIONS)
local SWEEP_OPTIONS = validate.set(space.OPTIONS, plan.OPTIONS, { "name", "case", "baseline" })

---@class ropelab.SweepOptions: ropelab.SpaceOptions, ropelab.TimingOptions
---@field case ropelab.Case builds the job for a point
---@field name? string default "sweep"
---@field baseline? string the implementation that speed-ups refer to; default: the first

---The points that a sweep with these options would run, after `--set`, each once.
---@param options ropelab.SpaceOptions
---@return ropelab.Params[]
function sweep.points(options)
  local all = points.expand(space.read(validate.options("points", options, POINTS_OPTIONS)))
  journal.add "expanded"
  return all
end

---@param rows ropelab.Row[]
---@param wanted? string
---@param whole boolean whether the rows cover every point
---@return string?
local function choose_baseline(rows, wanted, whole)
  local names = {}
  for _, row in ipairs(rows) do
    if row.impl then
      wanted, names[row.impl] = wanted or row.impl, true
    end
  end
  if whole and next(names) and not names[wanted] then
    -- Implementations may differ by point, so this shows only now. The rows are still good.
    local advice = validate.suggest(wanted, names)
    errors.warn('sweep: the baseline "%s" is not among the implementations; %s', wanted, advice)
    settings.failed = true
  end
  return wanted
end

local function do_nothing() end

---Checks and times every implementation of a case at every point. An implementation that is wrong
---or raises gets a row with no time, and makes the process exit with status 1.
---@param options ropelab.SweepOptions
---@return ropelab.Results
function sweep.run(options)
  options = validate.options("sweep", options, SWEEP_OPTIONS)
  for _, name in ipairs { "name", "baseline" } do
    if options[name] ~= nil then
      validate.type("sweep", name, options[name], "string")
    end
  end
  local study = {
    name = options.name or "sweep",
    case = validate.type("sweep", "case", options.case, "function"),
    baseline = options.baseline,
    timing = plan.read("sweep", options),
  }
  local traits = job.traits[study.case] or {}
  if options.baseline and traits.impls then
    validate.choice("sweep", "baseline", options.baseline, traits.impls)
  end
  local all, outline = points.expand(space.read(options, traits))

  local results = {
    name = study.name,
    baseline = options.baseline,
    outline = outline,
    points = all,
    header = describe(study.timing.device),
  }
  results.rows = schedule.run(results, function(point)
    return runner.point(study, point)
  end, study.case)
  if not results.rows then -- a dry run has listed the points, and has nothing else to show
    results.rows, results.print, results.plot = {}, do_nothing, do_nothing
  end
  settings.failed = unreported.note(results.rows) or settings.failed
  results.baseline = choose_baseline(results.rows, options.baseline, not settings.shard)
  return setmetatable(results, Results)
end

return sweep
