-- The outcome of a search: its winners, and how they print and are saved.
local Results = require "ropelab.sweep.results"
local disk = require "ropelab.base.disk"
local file = require "ropelab.results.file"
local params = require "ropelab.base.params"
local ranking = require "ropelab.tune.ranking"
local settings = require "ropelab.base.settings"
local summary = require "ropelab.tune.summary"
local text = require "ropelab.report.text"
local unreported = require "ropelab.sweep.unreported"
local validate = require "ropelab.base.validate"

local tuned = { FINAL_SUFFIX = ": finalists" }

---@class ropelab.Coverage
---@field tried integer candidates
---@field space number how many there are
---@field before_allow? boolean that count includes those that `allow` refuses
---@field seed? integer absent where several runs are merged
---@field timed_out boolean `max_seconds` ended the search

---@class ropelab.Tuned
---@field name? string
---@field best ropelab.Choice[] for each point that has a right candidate
---@field overall? ropelab.Overall absent if no candidate is right everywhere
---@field rejected ropelab.Rejection[]
---@field rows ropelab.Row[] of the search, with the candidate as `params.candidate`
---@field sample? ropelab.Coverage with `max_candidates` or `max_seconds`
---@field header? ropelab.Header where the rows were measured
---@field sweeps ropelab.Results[] the search, then the race of finalists
local Tuned = { __name = "tuning" }
Tuned.__index = Tuned

---@param search table
---@return ropelab.Coverage?
local function coverage(search)
  local sample = search.outline and search.outline.sample
  if not sample then
    return nil
  end
  local seen, tried = {}, 0
  for _, row in ipairs(search.rows) do
    local key = params.key(row.params.candidate)
    tried = tried + (seen[key] and 0 or 1)
    seen[key] = true
  end
  local spent_s = (search.rows[#search.rows] or {}).search_s or 0
  return {
    tried = tried,
    space = sample.space,
    before_allow = sample.before_allow,
    seed = sample.seed,
    timed_out = tried < (sample.drawn or 0) and spent_s >= (sample.max_seconds or math.huge),
  }
end

---@param sweeps table[] the search, and the race if it was reached; neither after a dry run
---@return ropelab.Tuned
function tuned.new(sweeps)
  local search, race = sweeps[1] or { rows = {} }, sweeps[2] or { rows = {} }
  local self = { name = search.name, header = search.header, rows = search.rows, sweeps = sweeps }
  self.best, self.overall, self.rejected = ranking.outcome(search.rows, race.rows)
  self.sample = coverage(search)
  local winners = summary.winners(self, true)
  for _, sweep in ipairs(sweeps) do
    setmetatable(sweep, Results).winners = winners
  end
  return setmetatable(self, Tuned)
end

---@param rows ropelab.Row[]
---@return boolean
local function is_search(rows)
  for _, row in ipairs(rows) do
    if type(row.params.candidate) ~= "table" then
      return false
    end
  end
  return true
end

---Finds the searches among a file's sweeps, and gives those sweeps their `winners`.
---@param sweeps ropelab.Results[]
---@return ropelab.Tuned[]
function tuned.find(sweeps)
  local found, latest = {}, {}
  for _, sweep in ipairs(sweeps) do
    -- After a restart in a `pairs` loop, other turns' sweeps may stand between the two.
    local turn = sweep.identity and sweep.identity.turn or ""
    local search = latest[turn]
    latest[turn] = sweep
    local is_race = search and sweep.name == search.name .. tuned.FINAL_SUFFIX
    if is_race and is_search(search.rows) then
      found[#found + 1] = tuned.new { search, sweep }
    end
  end
  return found
end

---@return string
function Tuned:__tostring()
  unreported.shown(self.sweeps)
  local lines, width = {}, text.default_width()
  for _, paragraphs in ipairs { summary.winners(self), summary.notes(self) } do
    for _, paragraph in ipairs(paragraphs) do
      text.wrap(lines, paragraph, width)
    end
  end
  return table.concat(lines, "\n")
end

---@param where string
---@param self any
local function require_self(where, self)
  if getmetatable(self) ~= Tuned then
    validate.fail(where, "self", "the result of rl.tune (call it with a colon)", self)
  end
end

---Prints the winners and the rejections. With options, or `--format`, it prints a full report.
---@param options? ropelab.PrintOptions
function Tuned:print(options)
  require_self("print", self)
  if #self.sweeps == 0 then
    return
  elseif options == nil and (settings.format or "table") == "table" then
    io.write(tostring(self), "\n")
  else
    setmetatable({ sweeps = self.sweeps }, Results):print(options)
  end
end

---Writes a results file, which `rl.load_results` reads back. A dry run writes nothing.
---@param path string
function Tuned:save(path)
  require_self("save", self)
  validate.type("save", "path", path, "string")
  if self.header then
    disk.replace("save", path, function(write)
      write(file.whole(self.header, self.sweeps))
    end)
  end
end

return tuned
