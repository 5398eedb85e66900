-- prologue:conform: what the prologue brings to the conformance suite.
local apply = require "ropelab.ops.prologue.apply"
local attempt = require "ropelab.base.attempt"
local check = require "ropelab.ops.prologue.check"
local conformance = require "ropelab.operator.conformance"
local device = require "ropelab.base.device"
local draw = require "ropelab.ops.prologue.draw"
local finally = require "ropelab.base.finally"
local merge = require("ropelab.base.tables").merge
local native = require "ropelab.ops.prologue.native"
local plan = require "ropelab.ops.prologue.plan"
local points = require "ropelab.ops.prologue.point"
local positions = require "ropelab.ops.rope.sweep.positions"
local rope_judge = require "ropelab.ops.rope.judge"
local ropes = require "ropelab.ops.rope.plan"
local scenes = require "ropelab.ops.prologue.scene"
local storage = require "ropelab.tensor.storage"
local validate = require "ropelab.base.validate"

---@class ropelab.Prologue
local Prologue = plan.methods

---@class ropelab.PrologueStage
---@field seed integer
---@field rotation ropelab.RopeProblem
---@field [integer] ropelab.PrologueScene forward, then backward

local WHERE = "prologue:conform"
local SIZES = { "batch", "seq", "heads", "kv_heads" }
local KEPT = validate.set(SIZES, { "dtype" })
local CPU_ELEMENTS, GPU_ELEMENTS = 4e4, 4e6

---@param prologue ropelab.Prologue
---@param case ropelab.Params
---@param place string the device
---@return ropelab.PrologueStage
local function build(prologue, case, place)
  local before = device.default()
  device.set_default(place)
  return finally(function()
    local p, own, rotation = points.read(WHERE, case, prologue)
    local stage =
      { seed = validate.integer(WHERE, "case.seed", p.seed or 1, 0), rotation = rotation }
    for i, backward in ipairs { false, true } do
      stage[i] = scenes.build(p, own, rotation, backward)
      native.choose(WHERE, stage[i].call)
    end
    return stage
  end, function()
    device.set_default(before)
  end)
end

---@param stage ropelab.PrologueStage
---@param scene ropelab.PrologueScene
---@param subject ropelab.ConformSubject
---@param session ropelab.TrialSession
local function try(stage, scene, subject, session)
  local call, args, roles = scene.call, {}, {}
  for i, name in ipairs(scene.names) do
    args[i], roles[i] = call.t[name], scene.roles[name]
  end
  scenes.fill(scene, call.t, 2 * stage.seed)
  session:try {
    step = call.backward and "backward" or "forward",
    args = args,
    roles = roles,
    names = scene.names,
    constants = rope_judge.side_inputs(call.prologue.rope, call.places),
    run = function(...)
      apply.run(
        WHERE,
        merge(scenes.call_on(scene, { ... }), { config = subject.config }),
        subject.impl.name
      )
    end,
    check = function(after)
      -- A cause is sought only after the guard has freed its copies.
      local judged =
        scenes.as_judged(call, scenes.call_on(scene, storage.map(after, args[1].clone)))
      local verdict, find_cause = check.call(judged, subject.impl.arithmetic, call.t)
      return verdict,
        function()
          if find_cause and not verdict.cause then
            find_cause()
          end
          return verdict
        end
    end,
    refill = function()
      scenes.fill(scene, call.t, 2 * stage.seed + 1)
      positions.mover(stage.rotation)(stage.seed)
    end,
  }
end

---@param stage ropelab.PrologueStage
---@param subject ropelab.ConformSubject
---@param session ropelab.TrialSession
local function exercise(stage, subject, session)
  local outcome, p, reasons = session.outcome, stage[1].p, {}
  for i, scene in ipairs(stage) do
    reasons[i] = apply.unsupported(subject.impl, merge(scene.call, { config = subject.config }))
      or false
    if not reasons[i] then
      try(stage, scene, subject, session)
    end
  end
  outcome.unsupported, outcome.backward, outcome.sizes =
    reasons[2] and reasons[1] or nil, not reasons[2], {}
  for _, name in ipairs(SIZES) do
    outcome.sizes[name] = p[name]
  end
end

---@param shrinker ropelab.Shrinker
local function simplify(shrinker)
  for _, name in ipairs(validate.sorted_keys(shrinker.current())) do
    shrinker.try(function(case)
      case[name] = KEPT[name] and case[name] or nil
    end)
  end
  for _, name in ipairs(SIZES) do
    shrinker.lower(1, shrinker.current()[name] or 1, function(case, value)
      case[name] = value
    end)
  end
end

---@param prologue ropelab.Prologue
---@return ropelab.Suite
local function suite_of(prologue)
  local known = validate.set(points.defaults(prologue), { "seed" })
  return {
    where = WHERE,
    registry = apply.registry,
    has_sizes = true,
    fixed = function()
      return draw.fixed(prologue)
    end,
    draw = function(seed, place)
      return draw.case(prologue, seed, place == "cpu" and CPU_ELEMENTS or GPU_ELEMENTS)
    end,
    read = function(where, given)
      return merge(
        validate.options(where .. ": case", validate.type(where, "case", given, "table"), known)
      )
    end,
    brief = merge,
    simplify = simplify,
    stage = function(case, subject, is_own)
      if is_own and ropes.tables(prologue.rope) then -- they may be too short for it
        local fits, stage = attempt(build, prologue, case, subject.device)
        return fits and stage or nil
      end
      return build(prologue, case, subject.device)
    end,
    exercise = exercise,
  }
end

---Puts an implementation through fixed and seeded calls of this prologue, in both directions. It
---stops at the first failure, shrinks it, and gives its cause and a line that reproduces it.
---@param name string built in, or given to `register`
---@param options? ropelab.ConformOptions
---@return ropelab.Conformance
function Prologue:conform(name, options)
  plan.state(WHERE, self)
  return conformance(suite_of(self), name, options)
end
