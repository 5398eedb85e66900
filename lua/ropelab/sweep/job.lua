-- What a case returns for one point.
local entries = require "ropelab.sweep.entries"
local errors = require "ropelab.errors"
local plan = require "ropelab.timing.plan"
local validate = require "ropelab.validate"

local job = {}

---@class ropelab.CaseResult
---@field impls table functions of `args`: a map, or a list of `{ name, function }` to keep an order
---@field args? any[]
---@field outputs? integer[] the arguments that a call must write; they are poisoned first
---@field inouts? integer[] those that it updates in place; all others must not change
---@field check? fun(before: any[], after: any[], impl: string): table|boolean a verdict
---@field refill? fun(args: any[], seed: integer) new contents, for a second check after timing
---@field bytes? number the bytes that a call reads and writes
---@field flops? number the operations of a call
---@field passes? integer compare with this many copies, which share `bytes`; default 1
---@field disposable? boolean `args` were made for this point: the sweep may overwrite and free them

---@alias ropelab.Case fun(point: ropelab.Params, config?: table): ropelab.CaseResult

---@class ropelab.Job
---@field impls ropelab.Entry[]
---@field workload ropelab.Workload
---@field roles table<integer, "outputs"|"inouts"> by argument; none for an input
---@field check? function
---@field refill? function
---@field passes integer

local WHERE = "sweep case"
local FIELDS = validate.set(
  { "impls", "args", "outputs", "inouts", "check", "refill" },
  { "bytes", "flops", "passes", "disposable" }
)

-- The names that a built-in case knows in advance, so that a misspelt one fails before any work.
---@type table<function, { parameters: table<string, any>, impls: table<string, any> }>
job.traits = setmetatable({}, { __mode = "k" })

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
  self.workload.disposable = validate.flag(WHERE, "disposable", source.disposable)
  self.roles = read_roles(source, #self.workload.args)
  for _, name in ipairs { "check", "refill" } do
    if source[name] ~= nil then
      self[name] = validate.type(WHERE, name, source[name], "function")
    end
  end
  if source.passes ~= nil then
    self.passes = validate.integer(WHERE, "passes", source.passes, 1)
  end
  return self
end

return job
