-- The case that checks and times RoPE implementations.
local device = require "ropelab.base.device"
local errors = require "ropelab.base.errors"
local impls = require "ropelab.ops.rope.impls"
local job = require "ropelab.sweep.job"
local judge = require "ropelab.ops.rope.judge"
local positions = require "ropelab.ops.rope.sweep.positions"
local problems = require "ropelab.ops.rope.sweep.problem"
local unsupported = require("ropelab.ops.rope.apply").unsupported
local scenes = require "ropelab.ops.rope.scene"
local storage = require "ropelab.tensor.storage"
local tables = require "ropelab.base.tables"
local validate = require "ropelab.base.validate"

local WHERE = "rope_case"
local OPTIONS = validate.set { "impls", "atol", "rtol", "rope", "overlap" }
local DEFAULT_IMPLS = { "unfused", "naive", "fused" }
local OVERLAP, OVERLAP_ARCH = "overlap", 90

-- Shared by all cases, since a wrapper may make a new one for each point.
local unknown_names = {}

---@class ropelab.RopeCaseOptions
---@field impls? string[] built-in or registered; default: unfused, naive and fused
---@field atol? number with `rtol`, replaces the derived bound
---@field rtol? number
---@field rope? ropelab.Rope a ready plan, in place of `head_dim`, `rotary` and `pairing`
---@field overlap? boolean adds the implementation "overlap": fused, with `config.overlap`

---@class ropelab.RopePass
---@field direction "forward"|"backward"
---@field input integer an index into the arguments
---@field output integer the same as `input` when in place

---@param passes ropelab.RopePass[]
---@param args any[]
---@param seed integer
local function fill_inputs(passes, args, seed)
  for number, pass in ipairs(passes) do
    scenes.fill(args[pass.input], 1, 4 * seed + 2 * number)
  end
end

---Each direction has its own tensors, so that backward finds nothing of forward's in cache.
---@param problem ropelab.RopeProblem
---@return any[] args each is a tensor, or the list of Q and K
---@return ropelab.RopePass[]
local function new_arguments(problem)
  local args, passes = {}, {}
  for i, direction in ipairs(problem.directions) do
    local input = #args + 1
    for _, side in ipairs(problem.inplace and { "x" } or { "x", "y" }) do
      local tensors = scenes.operands(problem, side)
      args[#args + 1] = #tensors == 1 and tensors[1] or tensors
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
  local options = tables.merge(problem.call, choice, { inplace = problem.inplace })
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
  local options = tables.merge(problem.call, choice, { inplace = problem.inplace })
  for _, pass in ipairs(passes) do
    options.out = not problem.inplace and args[pass.output] or nil
    local backward = pass.direction == "backward"
    local reason = unsupported(choice.impl, problem.rope, args[pass.input], options, backward)
    if reason then
      return reason
    end
  end
end

---An offset that only keeps lone tokens off position 0 must not cost an implementation its row.
---One that declines it runs without, and its check warns that it shows little.
---@param problem ropelab.RopeProblem
---@param passes ropelab.RopePass[]
---@param args any[]
---@param choice { impl: string, config?: table }
---@return ropelab.RopeProblem # as the implementation gets it
---@return string? # why it takes neither
local function fit(problem, passes, args, choice)
  local refusal = why_unsupported(problem, passes, args, choice)
  if not refusal or problem.past > 0 or not problem.call.offset then
    return problem, refusal
  elseif problem.inplace then -- doing nothing would pass
    return problem, refusal .. " (in place, a lone token is at position 1)"
  end
  local at_zero = tables.merge(problem, { call = { cu_seqlens = problem.call.cu_seqlens } })
  return at_zero, why_unsupported(at_zero, passes, args, choice)
end

---@param args any[]
---@return string? # nil if their device can overlap launches
local function why_no_overlap(args)
  local place = storage.tensors(args)[1].device
  if place == "cpu" or device.describe(place).arch < OVERLAP_ARCH then
    return ("needs a GPU of sm_%d or later"):format(OVERLAP_ARCH)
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
---@param kernels table<string, string> the implementation behind each name in the table
---@param calls table<string, table> by name, where it places the tokens otherwise than the problem
---@return function # gives the first failure, else the verdict with the largest error
local function new_check(problem, passes, tolerance, kernels, calls)
  return function(before, after, impl)
    local bound = next(tolerance) and tolerance
      or { arithmetic = impls.arithmetic(kernels[impl] or impl) }
    local options, worst = tables.merge(calls[impl] or problem.call, bound), nil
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

---A sweep's case for RoPE, on seeded inputs in [-1, 1). It reads the parameters `batch`, `seq`,
---`margin`, `past`, `heads`, `kv_heads`, `head_dim`, `rotary`, `dtype`, `layout`, `pairing`,
---`inplace`, `direction`, `source`, `positions`, `lengths`, `trailing`, `mrope`, `memory`,
---`table_dtype`, `count_table`, `sections`, `section_freqs`, `xpos`, `grid_shape` and
---`grid_prefix`. Its second argument is each call's `config`.
---@param options? ropelab.RopeCaseOptions
---@return ropelab.Case
local function rope_case(options)
  options = validate.options(WHERE, options, OPTIONS)
  local names =
    impls.registry:choose(WHERE, options.impls == nil and DEFAULT_IMPLS or options.impls)
  local tolerance = {}
  for _, name in ipairs { "atol", "rtol" } do
    if options[name] ~= nil then
      tolerance[name] = validate.number(WHERE, name, options[name], 0)
    end
  end
  local rope, kernels = options.rope, {}
  if validate.flag(WHERE, "overlap", options.overlap) then
    if validate.set(names)[OVERLAP] then
      errors.raise('%s: overlap = true adds "%s", which impls already names', WHERE, OVERLAP)
    end
    names[#names + 1], kernels[OVERLAP] = OVERLAP, "fused"
  end

  ---@type ropelab.Case
  local function case(point, config)
    local problem = problems.read(point, rope)
    problems.warn_of_slips(point, unknown_names)
    local args, passes = new_arguments(problem)
    local runs, skip, written, calls = {}, {}, {}, {}
    local move_tokens = positions.mover(problem)
    for i, name in ipairs(names) do
      local choice = { impl = kernels[name] or name, config = config }
      if kernels[name] then
        choice.config = tables.merge(config or {}, { overlap = true })
        skip[name] = why_no_overlap(args)
      end
      local own, refusal = fit(problem, passes, args, choice)
      runs[i], calls[name] = { name, new_impl(own, passes, choice) }, own.call
      skip[name] = skip[name] or refusal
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
      constants = judge.side_inputs(problem.rope, problem.call),
      check = new_check(problem, passes, tolerance, kernels, calls),
      refill = function(current, seed)
        fill_inputs(passes, current, seed)
        move_tokens(seed)
      end,
      bytes = problem.bytes,
      passes = #passes,
    }
  end
  job.declare(case, problems.defaults(rope), names)
  return case
end

return rope_case
