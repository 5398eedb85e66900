-- The outcome of a search: its winners, and how they print and are saved.
local Results = require "ropelab.sweep.results"
local disk = require "ropelab.base.disk"
local file = require "ropelab.results.file"
local number = require "ropelab.base.number"
local params = require "ropelab.base.params"
local ranking = require "ropelab.tune.ranking"
local settings = require "ropelab.base.settings"
local tables = require "ropelab.base.tables"
local text = require "ropelab.report.text"
local unreported = require "ropelab.sweep.unreported"
local validate = require "ropelab.base.validate"
local warnings = require "ropelab.timing.warnings"

local tuned = { FINAL_SUFFIX = ": finalists" }

---@class ropelab.Tuned
---@field name? string
---@field best ropelab.Choice[] for each point that has a right candidate
---@field overall? ropelab.Overall absent if no candidate is right everywhere
---@field rejected ropelab.Rejection[]
---@field rows ropelab.Row[] of the search, with the candidate as `params.candidate`
---@field header? ropelab.Header where the rows were measured
---@field sweeps ropelab.Results[] the search, then the race of finalists
local Tuned = { __name = "tuning" }
Tuned.__index = Tuned

local MOST_REJECTIONS, MOST_REASON = 12, 200

---@param sweeps table[] the search, and the race if it was reached; neither after a dry run
---@return ropelab.Tuned
function tuned.new(sweeps)
  local search, race = sweeps[1] or { rows = {} }, sweeps[2] or { rows = {} }
  local self = { name = search.name, header = search.header, rows = search.rows, sweeps = sweeps }
  self.best, self.overall, self.rejected = ranking.outcome(search.rows, race.rows)
  for _, sweep in ipairs(sweeps) do
    setmetatable(sweep, Results)
  end
  return setmetatable(self, Tuned)
end

---Finds the searches among a file's sweeps.
---@param sweeps ropelab.Results[]
---@return ropelab.Tuned[]
function tuned.find(sweeps)
  local found = {}
  for i, sweep in ipairs(sweeps) do
    local search = sweeps[i - 1]
    local is_race = search and sweep.name == search.name .. tuned.FINAL_SUFFIX
    if is_race and type(search.rows[1].params.candidate) == "table" then
      found[#found + 1] = tuned.new { search, sweep }
    end
  end
  return found
end

---@param rows ropelab.Row[]
---@return ropelab.Params # those that are the same in every row
local function shared_parameters(rows)
  local shared = ranking.shape_of(rows[1] and rows[1].params or {})
  for _, row in ipairs(rows) do
    for name, value in pairs(shared) do
      if params.key(row.params[name]) ~= params.key(value) then
        shared[name] = nil
      end
    end
  end
  return shared
end

---@param rows ropelab.Row[]
---@return string? # the warning of the first that was timed without a check
local function find_unchecked(rows)
  for _, row in ipairs(rows) do
    local warning = warnings.find(row.warnings, "unchecked")
    if warning then
      return warning
    end
  end
end

---@return string
function Tuned:__tostring()
  unreported.shown(self.sweeps)
  local lines, width = {}, text.default_width()
  ---@param template string
  ---@param ... any
  local function add(template, ...)
    text.wrap(lines, template:format(...), width)
  end
  add("%s: %d trials, %d rejected", self.name or "tune", #self.rows, #self.rejected)
  local common = shared_parameters(self.rows)
  ---@param point ropelab.Params
  ---@return string # what tells it from the other points
  local function place(point)
    local own = tables.merge(point)
    for name in pairs(common) do
      own[name] = nil
    end
    return next(own) and " at " .. params.label(own) or ""
  end
  for _, best in ipairs(self.best) do
    add(
      "best%s: %s, %s us",
      place(best.params),
      params.label(best.candidate),
      number.significant(best.median_us)
    )
    local rival = ranking.tied_with(best, self.sweeps[2] and self.sweeps[2].rows or {})
    if rival then
      add("The race did not separate it from %s.", rival)
    end
  end
  local overall = self.overall
  if not overall then
    add "No candidate is right at every point."
  elseif #self.best > 1 then
    local template = "one for all: %s, which costs %.1f%% on average and %.1f%% at worst"
    add(
      template,
      params.label(overall.candidate),
      100 * overall.slowdown - 100,
      100 * overall.worst_slowdown - 100
    )
  end
  local unchecked = find_unchecked(self.rows)
  if unchecked then
    add("%s.", unchecked)
  end
  for i = 1, math.min(#self.rejected, MOST_REJECTIONS) do
    local rejection = self.rejected[i]
    local reason = text.shorten(rejection.reason or "", MOST_REASON)
    add(
      "%s%s: %s: %s",
      rejection.status,
      place(rejection.params),
      params.label(rejection.candidate),
      reason
    )
  end
  if #self.rejected > MOST_REJECTIONS then
    add("%d more are in the field rejected.", #self.rejected - MOST_REJECTIONS)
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

---Prints the winners and the rejections. With options, or `--format`, it prints the rows instead.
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
