-- The case that checks and times implementations of the prologue.
local apply = require "ropelab.ops.prologue.apply"
local check = require "ropelab.ops.prologue.check"
local job = require "ropelab.sweep.job"
local native = require "ropelab.ops.prologue.native"
local plan = require "ropelab.ops.prologue.plan"
local points = require "ropelab.ops.prologue.point"
local positions = require "ropelab.ops.rope.sweep.positions"
local rope_judge = require "ropelab.ops.rope.judge"
local scenes = require "ropelab.ops.prologue.scene"
local validate = require "ropelab.base.validate"

local WHERE = "prologue_case"
local OPTIONS = validate.set { "impls", "prologue" }

---@class ropelab.PrologueCaseOptions
---@field impls? string[] built-in or registered; default: unfused and fused
---@field prologue? ropelab.Prologue a ready one, which settles the plan and the norm

---One direction, with its own stretch of the job's arguments.
---@class ropelab.ProloguePass
---@field scene ropelab.PrologueScene
---@field before integer

---@param passes ropelab.ProloguePass[]
---@return function # gives the first failure, else the verdict with the largest error
local function new_check(passes)
  return function(before, after, name)
    local arithmetic, worst = apply.registry:find(WHERE, name).arithmetic, nil
    for _, pass in ipairs(passes) do
      local first = scenes.call_on(pass.scene, before, pass.before)
      local call = scenes.as_judged(first, scenes.call_on(pass.scene, after, pass.before))
      local verdict, find_cause = check.call(call, arithmetic, first.t)
      if find_cause then
        find_cause()
      end
      if not verdict.ok then
        local template = "%d of %d elements are outside %s. %s"
        local reason =
          template:format(verdict.mismatches, verdict.count, verdict.criterion, verdict.finding)
        return { ok = false, cause = verdict.cause, reason = reason, max_abs = verdict.max_abs }
      end
      worst = worst and worst.max_abs >= verdict.max_abs and worst or verdict
    end
    return worst
  end
end

---@param passes ropelab.ProloguePass[]
---@param name string
---@param config any
---@return function
local function new_impl(passes, name, config)
  return function(...)
    for _, pass in ipairs(passes) do
      local call = scenes.call_on(pass.scene, { ... }, pass.before)
      call.config = config
      apply.run(WHERE, call, name)
    end
  end
end

---@param result table the job
---@param scene ropelab.PrologueScene
---@return ropelab.ProloguePass
local function add_pass(result, scene)
  local pass = { scene = scene, before = #result.args }
  for _, name in ipairs(scene.names) do
    table.insert(result.args, scene.call.t[name])
    table.insert(result.names, name)
    table.insert(result[scene.roles[name]] or {}, #result.args)
  end
  result.bytes = result.bytes + scene.bytes
  return pass
end

---A sweep's case for the prologue. It reads the parameters of `rl.rope_case`, and `norm`, `over`,
---`order`, `eps`, `weight_offset`, `norm_dim`, `normed`, `tensors`, `weights`, `bias`,
---`weight_dtype`, `q_dtype`, `cache`, `cache_dtype`, `page`, `slots`, `scales` and `contents`.
---Its second argument is each call's `config`.
---@param options? ropelab.PrologueCaseOptions
---@return ropelab.Case
local function prologue_case(options)
  options = validate.options(WHERE, options, OPTIONS)
  local names =
    apply.registry:choose(WHERE, options.impls == nil and { "unfused", "fused" } or options.impls)
  local ready = options.prologue
  if ready ~= nil then
    plan.state(WHERE, ready)
  end

  ---@type ropelab.Case
  local function case(point, config)
    local p, prologue, rotation = points.read(WHERE, point, ready)
    local result =
      { args = {}, names = {}, outputs = {}, inouts = {}, impls = {}, skip = {}, bytes = 0 }
    local passes, move_tokens = {}, positions.mover(rotation)
    for i, direction in ipairs(rotation.directions) do
      local scene = scenes.build(p, prologue, rotation, direction == "backward")
      scene.keeps_size, scene.call.config = p.inplace, config
      scenes.fill(scene, scene.call.t, i)
      native.choose(WHERE, scene.call)
      passes[i] = add_pass(result, scene)
      for _, name in ipairs(names) do
        result.skip[name] = result.skip[name]
          or apply.unsupported(apply.registry:find(WHERE, name), scene.call)
      end
    end
    for i, name in ipairs(names) do
      result.impls[i] = { name, new_impl(passes, name, config) }
    end
    result.disposable, result.passes, result.check = true, #passes, new_check(passes)
    result.constants = rope_judge.side_inputs(prologue.rope, rotation.call)
    function result.refill(current, seed)
      for i, pass in ipairs(passes) do
        scenes.fill(
          pass.scene,
          scenes.call_on(pass.scene, current, pass.before).t,
          2 * seed + i + 2
        )
      end
      move_tokens(seed)
    end
    return result
  end
  job.declare(case, points.defaults(ready), names)
  return case
end

return prologue_case
