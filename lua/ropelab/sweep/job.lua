-- What a case returns for one point.
local entries = require "ropelab.sweep.entries"
local errors = require "ropelab.base.errors"
local plan = require "ropelab.timing.plan"
local validate = require "ropelab.base.validate"

local job = {}

---@class ropelab.CaseResult
---@field impls table functions of `args`: a map, or a list of `{ name, function }` to keep an order
---@field args? any[]
---@field names? string[] of the arguments, for messages
---@field outputs? integer[] the arguments that a call must write; they are poisoned first
---@field inouts? integer[] those that it updates in place; all others must not change
---@field constants? table<string, any> tensors outside `args`, by name, that must not change
---@field skip? table<string, string> why an implementation, by name, does not apply at this point
---@field check? fun(before: any[], after: any[], impl: string): table|boolean a verdict
---@field refill? fun(args: any[], seed: integer) new contents, for the check after timing
---@field bytes? number the bytes that a call reads and writes
---@field flops? number the operations of a call
---@field passes? integer compare with this many copies, which share `bytes`; default 1
---@field disposable? boolean `args` were made for this point: the sweep may overwrite and free them

---@alias ropelab.Case fun(point: ropelab.Params, config?: table): ropelab.CaseResult

---@class ropelab.Entrant: ropelab.Entry
---@field job? ropelab.Job its own arguments and check, where it does not share the job's
---@field isolate? fun(step: function, ...) as a timed candidate's

---@class ropelab.Job
---@field impls ropelab.Entrant[]
---@field workload ropelab.Workload
---@field roles table<integer, "outputs"|"inouts"> by argument; none for an input
---@field names? string[]
---@field check? function
---@field refill? function
---@field passes integer
---@field constants table<string, any>
---@field skip table<string, string>
---@field disposable boolean

local WHERE = "sweep case"
local FIELDS = validate.set(
  { "impls", "args", "names", "outputs", "inouts", "check", "refill" },
  { "bytes", "flops", "passes", "disposable", "constants", "skip" }
)

---@class ropelab.Traits
---@field parameters? table<string, any>
---@field impls? table<string, any>
---@field defaults? ropelab.Params for the parameters that a point leaves out

-- What a built-in case knows in advance, so that a misspelt name fails before any work.
---@type table<function, ropelab.Traits>
job.traits = setmetatable({}, { __mode = "k" })

---@param case ropelab.Case
---@param defaults ropelab.Params all its parameters
---@param impls string[]
function job.declare(case, defaults, impls)
  job.traits[case] =
    { parameters = validate.set(defaults), impls = validate.set(impls), defaults = defaults }
end

---@param source ropelab.CaseResult
---@param count integer of arguments
---@return table<integer, string>
local function read_roles(source, count)
  local roles = {}
  for _, role in ipairs { "outputs", "inouts" } do
    local indices = source[role] == nil and {} or validate.list(WHERE, role, source[role])
    for i, index in ipairs(indices) do
      validate.integer(WHERE, ("%s[%d], an index into args,"):format(role, i), index, 1, count)
      if roles[index] and roles[index] ~= role then
        errors.raise("%s: argument %d is in both outputs and inouts", WHERE, index)
      end
      roles[index] = role
    end
  end
  return roles
end

---@param name string
---@param map any
---@return table<string, any>
local function read_map(name, map)
  for key in pairs(map == nil and {} or validate.type(WHERE, name, map, "table")) do
    if type(key) ~= "string" or getmetatable(map) then
      validate.fail(WHERE, name, "a table with names for keys", map)
    end
  end
  return map or {}
end

---@param source ropelab.CaseResult
---@param impls ropelab.Entry[]
---@return table<string, string>
local function read_skip(source, impls)
  local skip, known = read_map("skip", source.skip), {}
  for _, impl in ipairs(impls) do
    known[impl.name] = true
  end
  for name, reason in pairs(skip) do
    validate.choice(WHERE, "each key of skip", name, known)
    validate.type(WHERE, ("skip.%s, the reason,"):format(name), reason, "string")
  end
  return skip
end

---@param source any what the case returned
---@return ropelab.Job
function job.read(source)
  validate.options(WHERE, validate.type(WHERE, "its result", source, "table"), FIELDS)
  local self = { impls = entries("impls", source.impls, "run"), passes = 1 }
  if #self.impls == 0 then
    errors.raise("%s: impls is empty; it needs at least one function", WHERE)
  end
  for _, impl in ipairs(self.impls) do
    validate.type(WHERE, "impls." .. impl.name, impl.value, "function")
  end
  self.workload = plan.workload(WHERE, source)
  self.disposable = validate.flag(WHERE, "disposable", source.disposable)
  self.constants, self.skip = read_map("constants", source.constants), read_skip(source, self.impls)
  self.roles = read_roles(source, #self.workload.args)
  if source.names ~= nil then
    self.names = validate.list(WHERE, "names", source.names)
  end
  for _, name in ipairs { "check", "refill" } do
    if source[name] ~= nil then
      self[name] = validate.type(WHERE, name, source[name], "function")
    end
  end
  -- Thousands of updates in place may leave values unfit for the check after timing.
  local is_spoilt = source.inouts ~= nil and #source.inouts > 0 and not self.refill
  self.workload.disposable = self.disposable and not is_spoilt
  if source.passes ~= nil then
    self.passes = validate.integer(WHERE, "passes", source.passes, 1)
  end
  return self
end

return job
