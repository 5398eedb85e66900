-- rl.tune: two sweeps. The first checks and times each candidate at each point, on its own; the
-- second races the finalists on fresh samples, since the fastest of many is partly the luckiest.
local schedule = require "ropelab.sweep.schedule"
local describe = require "ropelab.results.header"
local entries = require "ropelab.sweep.entries"
local errors = require "ropelab.base.errors"
local final = require "ropelab.tune.final"
local job = require "ropelab.sweep.job"
local params = require "ropelab.base.params"
local plan = require "ropelab.timing.plan"
local points = require "ropelab.sweep.points"
local ranking = require "ropelab.tune.ranking"
local runner = require "ropelab.sweep.runner"
local settings = require "ropelab.base.settings"
local space = require "ropelab.sweep.space"
local tables = require "ropelab.base.tables"
local tuned = require "ropelab.tune.tuned"
local unreported = require "ropelab.sweep.unreported"
local validate = require "ropelab.base.validate"

local WHERE = "rl.tune"
local OPTIONS =
  validate.set(space.OPTIONS, plan.OPTIONS, { "name", "case", "space", "allow", "finalists" })
local MOST_TRIALS = 100000

---@class ropelab.TuneOptions: ropelab.SpaceOptions, ropelab.TimingOptions
---@field space table each setting's values: a map of lists, or `{ name, values }` pairs
---@field allow? fun(candidate: table): any keeps the candidates for which it is true
---@field case fun(point: ropelab.Params, candidate: table): table a job with one implementation
---@field finalists? integer how many are raced again at each point; 3 by default
---@field name? string default "tune"

---@param options ropelab.TuneOptions
---@param point_count integer
---@return table[]
local function list_candidates(options, point_count)
  local axes, count =
    entries("space", validate.type(WHERE, "space", options.space, "table"), "values"), point_count
  for _, axis in ipairs(axes) do
    if #validate.list(WHERE, "space." .. axis.name, axis.value) == 0 then
      errors.raise("%s: space.%s is empty; it needs at least one value", WHERE, axis.name)
    end
    params.check_value("space." .. axis.name, axis.value)
    count = count * #axis.value
  end
  if #axes == 0 then
    errors.raise("%s: space is empty; it needs at least one setting", WHERE)
  elseif count > MOST_TRIALS then
    local template =
      "%s: %.0f candidates times points are over the limit of %d, counted before allow"
    errors.raise(template, WHERE, count, MOST_TRIALS)
  end
  local allowed = {}
  for _, candidate in
    ipairs((points.expand { defaults = {}, points = { {} }, vary = {}, grid = axes }))
  do
    if not options.allow or options.allow(tables.merge(candidate)) then
      allowed[#allowed + 1] = candidate
    end
  end
  if #allowed == 0 then
    errors.raise("%s: allow refuses every candidate", WHERE)
  end
  return allowed
end

---@param name string
---@param all ropelab.Params[]
---@param base ropelab.Outline that of the points, without candidates
---@param study ropelab.Study
---@param run fun(point: ropelab.Params): ropelab.Row[]
---@return table? # nil after a dry run
local function run_sweep(name, all, base, study, run)
  local outline = tables.merge(base, { sections = { { points = all } } })
  local sweep =
    { name = name, outline = outline, points = all, header = describe(study.timing.device) }
  sweep.rows = schedule.run(sweep, run, study.case)
  return sweep.rows and sweep
end

---@param options any
---@return ropelab.TuneOptions
local function read_options(options)
  options = validate.options(WHERE, options, OPTIONS)
  validate.type(WHERE, "case", options.case, "function")
  for name, kind in pairs { name = "string", allow = "function" } do
    if options[name] ~= nil then
      validate.type(WHERE, name, options[name], kind)
    end
  end
  if settings.shard then
    errors.raise("%s: --shard cannot split a search, whose finalists must share a device", WHERE)
  end
  return options
end

---Finds the fastest right candidate at each point, and the best single one for them all. One that
---is wrong, raises, faults or times out is rejected with its reason.
---@param options ropelab.TuneOptions
---@return ropelab.Tuned
local function tune(options)
  options = read_options(options)
  local name, timing = options.name or "tune", plan.read(WHERE, options)
  local count =
    validate.integer(WHERE, "finalists", options.finalists == nil and 3 or options.finalists, 1)
  local traits = job.traits[options.case] or {}
  if traits.impls and #validate.sorted_keys(traits.impls) ~= 1 then
    errors.raise('%s: the case must have one implementation, as in impls = { "fused" }', WHERE)
  end
  local shapes, outline = points.expand(space.read(options, traits))
  local trials, candidates = {}, list_candidates(options, #shapes)
  for _, shape in ipairs(shapes) do
    if shape.candidate ~= nil then
      errors.raise('%s: a point cannot have a parameter called "candidate"', WHERE)
    end
    for _, candidate in ipairs(candidates) do
      trials[#trials + 1] = tables.merge(shape, { candidate = candidate })
    end
  end

  ---@param trial ropelab.Params
  ---@return table
  local function case(trial)
    return options.case(ranking.shape_of(trial), tables.merge(trial.candidate))
  end
  local given = { name = name, case = options.case, timing = timing }
  local search = run_sweep(name, trials, outline, given, function(trial)
    local rows = runner.point({ name = name, case = case, timing = timing }, trial)
    if #rows > 1 then
      errors.raise("%s: the case must give one implementation, but gave %d", WHERE, #rows)
    end
    return rows
  end)

  -- A dry run lists the race too, so that later sweeps keep their numbers.
  local heats = ranking.heats(search and search.rows or {}, count)
  local study = { name = name .. tuned.FINAL_SUFFIX, case = case, timing = timing }
  local race = run_sweep(study.name, shapes, outline, given, function(shape)
    return final.race(study, shape, heats[params.key(shape)] or {})
  end)
  if not (search and race) then
    return tuned.new {}
  end
  local outcome = tuned.new { search, race }
  if #outcome.best < #shapes then
    settings.failed = true
    unreported.note(race.rows)
  end
  return outcome
end

return tune
