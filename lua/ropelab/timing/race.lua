-- Times rival functions in the same rounds, and says which differences are real.
local engine = require "ropelab.timing.engine"
local errors = require "ropelab.base.errors"
local number = require "ropelab.base.number"
local paired = require "ropelab.timing.paired"
local plans = require "ropelab.timing.plan"
local printable = require "ropelab.base.printable"
local result = require "ropelab.timing.result"
local review = require "ropelab.timing.review"
local stopping = require "ropelab.timing.stopping"
local validate = require "ropelab.base.validate"

local WHERE = "rl.race"
local OPTIONS = validate.set(plans.OPTIONS, plans.WORKLOAD_OPTIONS, { "baseline" })

---@class ropelab.RaceOptions: ropelab.BenchOptions
---@field baseline? string the name that ratios refer to; default: the first in name order

---@class ropelab.RaceEntry: ropelab.Timing, ropelab.Comparison
---@field baseline string the name that the ratio refers to

-- It has no methods, so that a candidate may have any name.
local Race = { __name = "race" }

---@param race table<string, ropelab.RaceEntry>
---@return string
function Race.__tostring(race)
  local names, lines, width = validate.sorted_keys(race), {}, 0
  for _, name in ipairs(names) do
    width = math.max(width, #name)
  end
  for _, name in ipairs(names) do
    local entry = race[name]
    local outcome = name == entry.baseline
        and ("baseline (%s on %s)"):format(entry.mode, entry.device)
      or ("%.3f [%.3f, %.3f] %s"):format(entry.ratio, entry.low, entry.high, entry.verdict)
    local label = name .. (" "):rep(width - #name)
    lines[#lines + 1] = ("%s %8s us  %s"):format(
      label,
      number.significant(entry.median_us),
      outcome
    )
    for _, remark in ipairs(result.remarks(entry)) do
      lines[#lines + 1] = "  " .. remark
    end
  end
  return printable.lines(table.concat(lines, "\n"))
end

---@param rivals any
---@return string[] # sorted
local function read_names(rivals)
  validate.type(WHERE, "the first argument", rivals, "table")
  for name, run in pairs(rivals) do
    if type(name) ~= "string" then
      validate.fail(WHERE, "each key of the first argument", "a name", name)
    end
    validate.type(WHERE, ('candidate "%s"'):format(name), run, "function")
  end
  local names = validate.sorted_keys(rivals)
  if #names < 2 then
    errors.raise(
      "%s: a race needs at least two candidates, got %d; rl.bench times one",
      WHERE,
      #names
    )
  end
  return names
end

---Times several functions of the same arguments in interleaved rounds, and compares each with the
---baseline. An error in any of them reaches the caller.
---@param rivals table<string, function>
---@param options? ropelab.RaceOptions
---@return table<string, ropelab.RaceEntry> # by name; it prints as a table
local function race(rivals, options)
  local names = read_names(rivals)
  options = validate.options(WHERE, options, OPTIONS)
  local workload, candidates, places = plans.workload(WHERE, options), {}, {}
  for i, name in ipairs(names) do
    candidates[i], places[name] = { run = rivals[name], workload = workload }, i
  end
  local baseline = options.baseline == nil and 1
    or validate.choice(WHERE, "baseline", options.baseline, places)
  local plan = plans.complete(plans.read(WHERE, options), candidates[baseline])

  local trials = engine.measure(candidates, plan, stopping.on_ratios(plan, baseline))
  engine.raise_failure(trials)
  review.trials(trials, plan)
  local entries = {}
  for i, trial in ipairs(trials) do
    local entry = trial.timing --[[@as table]]
    entries[names[i]], entry.baseline = entry, names[baseline]
    for field, value in
      pairs(paired.compare(trial.samples, trials[baseline].samples, plan.same_within))
    do
      entry[field] = value
    end
  end
  return setmetatable(entries, Race)
end

return race
