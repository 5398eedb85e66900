-- What peers.lua and prologue.lua share: their options, and the sweep that ends in a table.
local argparse = require "argparse"
local print_summary = require "summary"
local rl = require "ropelab"

---@alias ropelab.RaceRow { [1]: string, [integer]: table } a name, then parameters; later ones win

---@class ropelab.RaceOptions
---@field script string its name, for the help
---@field summary string
---@field base table the parameters that every row starts from
---@field rows ropelab.RaceRow[]
---@field peers string[]

---@class ropelab.Race
---@field parser any takes further options until `parse`
---@field problems table<string, table> by the name of each row
---@field options table what `parse` found
---@field began number
local Race = {}
Race.__index = Race

local US_FOR_A_SAMPLE, CPU_SEQ, CPU_BATCH = 10000, 8, 2

---@param parser any
---@param flag string
---@param known string[]
local function add_names(parser, flag, known)
  local listed = table.concat(known, ",")
  parser
    :option(flag, "of " .. listed:gsub(",", ", "), listed)
    :show_default(false)
    :convert(function(text)
      local names, seen = {}, {}
      for name in (text .. ","):gmatch "(.-)," do
        if not ("," .. listed .. ","):find("," .. name .. ",", 1, true) then
          return nil, ("%s: '%s' is not one of %s"):format(flag, name, listed)
        end
        names[#names + 1], seen[name] = not seen[name] and name or nil, true
      end
      return names
    end)
end

---@param base table
---@param row ropelab.RaceRow
---@return table
local function problem_of(base, row)
  local problem = {}
  for _, part in ipairs { base, unpack(row, 2) } do
    for key, value in pairs(part) do
      problem[key] = value
    end
  end
  if rl.default_device() == "cpu" then
    problem.seq, problem.batch = math.min(problem.seq, CPU_SEQ), math.min(problem.batch, CPU_BATCH)
  end
  return problem
end

---@param about ropelab.RaceOptions
---@return ropelab.Race
function Race.new(about)
  local names, problems = {}, {}
  for i, row in ipairs(about.rows) do
    names[i], problems[row[1]] = row[1], problem_of(about.base, row)
  end
  local parser = argparse(about.script, about.summary)
  parser:help_max_width(100)
  add_names(parser, "--rows", names)
  add_names(parser, "--peers", about.peers)
  parser:option("--samples", "sample each for this many times 10 ms", "15", tonumber)
  parser:option("--seconds", "start no row after this long", nil, tonumber)
  return setmetatable({ parser = parser, problems = problems }, Race)
end

---@param words string[]
---@return table options
function Race:parse(words)
  local parsed, options = self.parser:pparse(words)
  if not parsed or options.samples < 1 then
    io.stderr:write(parsed and "--samples must be at least 1" or options, "\n")
    os.exit(2)
  end
  self.options, self.began = options, rl.python "time:monotonic"()
  return options
end

---Registers the adapters among `ours`, and the chosen peers. An absent one declines every row.
---@param operator "rope"|"prologue"
---@param ours string[]
---@return string[] # all of their names
function Race:register(operator, ours)
  local register = assert(loadfile(assert(package.searchpath("register", package.path))))
  local impls = { unpack(ours) }
  table.move(self.options.peers, 1, #self.options.peers, #impls + 1, impls)
  for _, name in ipairs(impls) do
    if name ~= "fused" then
      register(name, { operator = operator, even_if_absent = true })
    end
  end
  return impls
end

---Runs the chosen rows, prints their table, and exits.
---@param name string
---@param case ropelab.Case
---@param ours string[] ropelab's own kernel, then any variants of it
---@param show_shape fun(problem: table): string
function Race:finish(name, case, ours, show_shape)
  local options, now, points = self.options, rl.python "time:monotonic", {}
  for i, row in ipairs(options.rows) do
    points[i] = { row = row, shape = show_shape(self.problems[row]) }
  end
  local results = rl.sweep {
    name = name,
    points = points,
    case = function(point)
      if options.seconds and now() - self.began > options.seconds then
        return { impls = { [ours[1]] = error }, skip = { [ours[1]] = "not run, for lack of time" } }
      end
      return case(self.problems[point.row])
    end,
    budget_us = options.samples * US_FOR_A_SAMPLE,
  }
  os.exit(print_summary(results, ours, options.peers) and 0 or 1)
end

return Race
