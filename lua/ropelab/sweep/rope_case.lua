-- The case that checks and times RoPE implementations.
local create = require "ropelab.tensor.create"
local errors = require "ropelab.errors"
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local impls = require "ropelab.rope.impls"
local job = require "ropelab.sweep.job"
local judge = require "ropelab.rope.judge"
local memory = require "ropelab.memory"
local params = require "ropelab.sweep.params"
local problems = require "ropelab.sweep.rope_problem"
local storage = require "ropelab.tensor.storage"
local validate = require "ropelab.validate"

local C = require("ropelab.native").C
local new_fill = ffi.typeof "rl_fill"

local WHERE = "rope_case"
local OPTIONS = validate.set { "impls", "atol", "rtol", "rope" }
local DEFAULT_IMPLS = { "unfused", "naive", "fused" }

---@class ropelab.RopeCaseOptions
---@field impls? string[] built-in or registered; default: unfused, naive and fused
---@field atol? number with `rtol`, replaces the derived bound
---@field rtol? number
---@field rope? ropelab.Rope a ready plan, in place of `head_dim`, `rotary` and `pairing`

---@class ropelab.RopePass
---@field direction "forward"|"backward"
---@field input integer an index into the arguments
---@field output integer the same as `input` when in place

---One argument, not yet written: a tensor, or the list of Q and K.
---@param problem ropelab.RopeProblem
---@return table
local function new_operand(problem)
  local tensors = {}
  for i, shape in ipairs(problem.shapes) do
    tensors[i] = create.empty(shape, { dtype = problem.dtype })
  end
  return #tensors == 1 and tensors[1] or tensors
end

---Writes the inputs where they lie: a second tensor of their size might not fit.
---@param passes ropelab.RopePass[]
---@param args any[]
---@param seed integer
local function fill_inputs(passes, args, seed)
  for number, pass in ipairs(passes) do
    for i, tensor in ipairs(storage.tensors { args[pass.input] }) do
      local own_seed = 4 * seed + 2 * number + i
      local fill = new_fill { kind = C.RL_FILL_UNIFORM, low = -1, high = 1, seed = own_seed }
      memory.call(WHERE, C.rl_tensor_fill, handle.of(WHERE, "an input", tensor), fill)
    end
  end
end

---Each direction has its own tensors, so that backward finds nothing of forward's in cache.
---@param problem ropelab.RopeProblem
---@return any[] args
---@return ropelab.RopePass[]
local function new_arguments(problem)
  local args, passes = {}, {}
  for i, direction in ipairs(problem.directions) do
    local input = #args + 1
    args[input] = new_operand(problem)
    if not problem.inplace then
      args[input + 1] = new_operand(problem)
    end
    passes[i] = { direction = direction, input = input, output = #args }
  end
  fill_inputs(passes, args, 0)
  return args, passes
end

---@param problem ropelab.RopeProblem
---@param passes ropelab.RopePass[]
---@param choice { impl: string, config?: table }
---@return function
local function new_impl(problem, passes, choice)
  local rope = problem.rope
  local options = params.merge(problem.placement, choice, { inplace = problem.inplace })
  return function(...)
    for _, pass in ipairs(passes) do
      options.out = not problem.inplace and select(pass.output, ...) or nil
      rope[pass.direction](rope, (select(pass.input, ...)), options)
    end
    options.out = nil
  end
end

---@param problem ropelab.RopeProblem
---@param passes ropelab.RopePass[]
---@param args any[]
---@param choice { impl: string, config?: table }
---@return string? # nil if the implementation takes every pass
local function why_unsupported(problem, passes, args, choice)
  local options = params.merge(problem.placement, choice, { inplace = problem.inplace })
  for _, pass in ipairs(passes) do
    options.out = not problem.inplace and args[pass.output] or nil
    local backward = pass.direction == "backward"
    local reason = impls.unsupported(choice.impl, problem.rope, args[pass.input], options, backward)
    if reason then
      return reason
    end
  end
end

---@param verdict any a failed verdict, or its explanation
---@param direction string
---@return ropelab.Finding # with a reason of one line
local function summarise(verdict, direction)
  local reason = verdict.count == 0 and "there were no elements to compare"
    or ("%s: %d of %d elements are outside %s. %s"):format(
      direction,
      verdict.mismatches,
      verdict.count,
      verdict.criterion,
      verdict.finding
    )
  return { ok = false, cause = verdict.cause, reason = reason, max_abs = verdict.max_abs }
end

---@param problem ropelab.RopeProblem
---@param passes ropelab.RopePass[]
---@param tolerance table `atol` and `rtol`, or empty for the derived bound
---@return function # gives the first failure, else the verdict with the largest error
local function new_check(problem, passes, tolerance)
  return function(before, after, impl)
    local bound = next(tolerance) and tolerance or { arithmetic = impls.arithmetic(impl) }
    local options, worst = params.merge(problem.placement, bound), nil
    for _, pass in ipairs(passes) do
      options.backward = pass.direction == "backward"
      local verdict = judge.output(problem.rope, before[pass.input], after[pass.output], options)
      if not verdict.ok then
        return summarise(verdict, pass.direction)
      end
      worst = worst and worst.max_abs >= verdict.max_abs and worst or verdict
    end
    return worst
  end
end

---@param listed any
---@return string[]
local function read_impls(listed)
  local known, names, seen = validate.set(impls.names()), {}, {}
  for i, name in ipairs(validate.list(WHERE, "impls", listed)) do
    validate.choice(WHERE, ("impls[%d]"):format(i), name, known)
    if seen[name] then
      errors.raise('%s: impls names "%s" twice', WHERE, name)
    end
    names[i], seen[name] = name, true
  end
  if #names == 0 then
    errors.raise("%s: impls is empty; it needs at least one name", WHERE)
  end
  return names
end

---A sweep's case for RoPE, on seeded inputs in [-1, 1). It reads the parameters `batch`, `seq`,
---`margin`, `past`, `heads`, `kv_heads`, `head_dim`, `rotary`, `dtype`, `layout`, `pairing`,
---`inplace`, `direction`, `source`, `positions` and `lengths`.
---Its second argument is each call's `config`.
---@param options? ropelab.RopeCaseOptions
---@return ropelab.Case
local function rope_case(options)
  options = validate.options(WHERE, options, OPTIONS)
  local names, tolerance = read_impls(options.impls == nil and DEFAULT_IMPLS or options.impls), {}
  for _, name in ipairs { "atol", "rtol" } do
    if options[name] ~= nil then
      tolerance[name] = validate.number(WHERE, name, options[name], 0)
    end
  end
  local rope = options.rope

  ---@type ropelab.Case
  local function case(point, config)
    local problem = problems.read(point, rope)
    local args, passes = new_arguments(problem)
    local runs, skip, written = {}, {}, {}
    for i, name in ipairs(names) do
      local choice = { impl = name, config = config }
      runs[i] = { name, new_impl(problem, passes, choice) }
      skip[name] = why_unsupported(problem, passes, args, choice)
    end
    for i, pass in ipairs(passes) do
      written[i] = pass.output
    end
    return {
      args = args,
      disposable = true,
      [problem.inplace and "inouts" or "outputs"] = written,
      impls = runs,
      skip = skip,
      constants = judge.side_inputs(problem.rope, problem.placement),
      check = new_check(problem, passes, tolerance),
      refill = function(current, seed)
        fill_inputs(passes, current, seed)
      end,
      bytes = problem.bytes,
      passes = #passes,
    }
  end
  job.traits[case] = {
    parameters = problems.parameters(rope),
    impls = validate.set(names),
  }
  return case
end

return rope_case
