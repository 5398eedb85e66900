-- rl.tune: two sweeps. The first checks and times each candidate at each point, on its own; the
-- second races the finalists on fresh samples, since the fastest of many is partly the luckiest.
local schedule = require "ropelab.sweep.schedule"
local ahead = require "ropelab.tune.ahead"
local candidates = require "ropelab.tune.candidates"
local describe = require "ropelab.results.header"
local device = require "ropelab.base.device"
local errors = require "ropelab.base.errors"
local final = require "ropelab.tune.final"
local job = require "ropelab.sweep.job"
local params = require "ropelab.base.params"
local plan = require "ropelab.timing.plan"
local points = require "ropelab.sweep.points"
local ranking = require "ropelab.tune.ranking"
local sampling = require "ropelab.results.sample"
local settings = require "ropelab.base.settings"
local space = require "ropelab.sweep.space"
local tables = require "ropelab.base.tables"
local tuned = require "ropelab.tune.tuned"
local unreported = require "ropelab.sweep.unreported"
local validate = require "ropelab.base.validate"

local WHERE = "rl.tune"
local OWN_OPTIONS = { "name", "case", "finalists", "compile_jobs" }
local OPTIONS = validate.set(space.OPTIONS, plan.OPTIONS, candidates.OPTIONS, OWN_OPTIONS)
-- A compiler may take a gigabyte, so a large machine does not get one for each core unasked.
local USUAL_JOBS, MOST_JOBS = 16, 256

---@class ropelab.TuneOptions: ropelab.SpaceOptions, ropelab.TimingOptions
---@field space table each setting's values: a map of lists, or `{ name, values }` pairs
---@field allow? fun(candidate: table): any keeps the candidates for which it is true
---@field case fun(point: ropelab.Params, candidate: table): table a job with one implementation
---@field finalists? integer how many are raced again at each point; 3 by default
---@field max_candidates? integer tries a random sample of so many, from a space of any size
---@field max_seconds? number tries a random sample until the search has taken this long
---@field seed? integer picks the sample; 0 by default
---@field compile_jobs? integer sources compiled at once; by default one a core, up to 16
---@field name? string default "tune"

---A sample may be cut short, so it takes each candidate to every point before the next.
---@param shapes ropelab.Params[]
---@param chosen table[] the candidates
---@param is_sample boolean
---@return ropelab.Params[]
local function list_trials(shapes, chosen, is_sample)
  local trials = {}
  for i, shape in ipairs(shapes) do
    if shape.candidate ~= nil then
      errors.raise('%s: a point cannot have a parameter called "candidate"', WHERE)
    end
    for j, candidate in ipairs(chosen) do
      local place = is_sample and (j - 1) * #shapes + i or (i - 1) * #chosen + j
      trials[place] = tables.merge(shape, { candidate = candidate })
    end
  end
  return trials
end

---@param name string
---@param all ropelab.Params[]
---@param base ropelab.Outline that of the points, without candidates
---@param study ropelab.Study
---@param run ropelab.PointRunner
---@return table? # nil after a dry run
local function run_sweep(name, all, base, study, run)
  local outline = tables.merge(base, { sections = { { points = all } } })
  local sweep =
    { name = name, outline = outline, points = all, header = describe(study.timing.device) }
  sweep.rows = schedule.run(sweep, run, study.case)
  if sweep.rows then
    sampling.trim(sweep)
    return sweep
  end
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
  local width = options.compile_jobs == nil
      and math.min(device.describe("cpu").processors, USUAL_JOBS)
    or validate.integer(WHERE, "compile_jobs", options.compile_jobs, 1, MOST_JOBS)
  local traits = job.traits[options.case] or {}
  if traits.impls and #validate.sorted_keys(traits.impls) ~= 1 then
    errors.raise('%s: the case must have one implementation, as in impls = { "fused" }', WHERE)
  end
  local shapes, outline = points.expand(space.read(options, traits))
  local chosen, sample = candidates.read(options, #shapes)
  local trials = list_trials(shapes, chosen, sample ~= nil)

  ---@param trial ropelab.Params
  ---@return table
  local function case(trial)
    return options.case(ranking.shape_of(trial), tables.merge(trial.candidate))
  end
  local given = { name = name, case = options.case, timing = timing }
  local searched = { name = name, case = case, timing = timing }
  local sampled = tables.merge(outline, { sample = sample })
  local search = run_sweep(name, trials, sampled, given, ahead(searched, trials, width))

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
