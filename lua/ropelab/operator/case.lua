-- The case that checks and times the implementations of a user's operator.
local Problem = require "ropelab.operator.problem"
local contents = require "ropelab.operator.contents"
local device = require "ropelab.base.device"
local job = require "ropelab.sweep.job"
local parameters = require "ropelab.operator.parameters"
local validate = require "ropelab.base.validate"

---@class ropelab.OperatorCaseOptions
---@field impls? string[] by default, all that are registered, in their order
---@field contents? string of the inputs; "ordinary" by default

local OPTIONS = validate.set { "impls", "contents" }

---@param problem ropelab.OperatorProblem
---@param impls ropelab.Impl[]
---@param prepared ropelab.States
---@param kind string of contents
---@return ropelab.CaseResult
local function new_job(problem, impls, prepared, kind)
  local runs, skip, arithmetics = {}, {}, {}
  for i, impl in ipairs(impls) do
    runs[i] = { impl.name, problem:caller(impl, prepared) }
    skip[impl.name], arithmetics[impl.name] = problem:refusal(impl), impl.arithmetic
  end
  local contract, written = problem:allocate(), { outputs = {}, inouts = {} }
  for index in ipairs(contract.args) do
    table.insert(written[contract.roles[index]] or {}, index)
  end
  problem:fill(contract.args, kind, 0)
  return {
    args = contract.args,
    names = contract.names,
    outputs = written.outputs,
    inouts = written.inouts,
    disposable = true,
    impls = runs,
    skip = skip,
    check = function(before, after, name)
      return problem:judge(problem:expect(before, arithmetics[name] or "exact"), before, after)
    end,
    refill = function(args, seed)
      problem:fill(args, kind, seed)
    end,
    bytes = problem:count "bytes" or select(2, problem:size()),
    flops = problem:count "flops",
  }
end

---@param definition ropelab.Definition
---@param registry ropelab.Registry
---@param prepared ropelab.States
---@param options any
---@return ropelab.Case
return function(definition, registry, prepared, options)
  local where = definition.name .. ":case"
  options = validate.options(where, options, OPTIONS)
  local names = registry:choose(where, options.impls == nil and registry:names() or options.impls)
  local kind = options.contents == nil and contents.KINDS[1] or options.contents
  validate.choice(where, "contents", kind, validate.set(contents.KINDS))

  ---@type ropelab.Case
  local function case(point, config)
    local values, impls = parameters.read(definition.parameters, where, point), {}
    for i, name in ipairs(names) do
      impls[i] = registry:find(where, name)
    end
    return new_job(Problem.new(definition, values, device.default(), config), impls, prepared, kind)
  end
  job.declare(case, definition.parameters.defaults, names)
  return case
end
