-- rl.conform: what RoPE brings to the conformance suite.
local cases = require "ropelab.ops.rope.case"
local conformance = require "ropelab.operator.conformance"
local draw = require "ropelab.ops.rope.conform.draw"
local fixed = require "ropelab.ops.rope.conform.fixed"
local forms = require "ropelab.ops.rope.conform.forms"
local impls = require "ropelab.ops.rope.impls"
local merge = require("ropelab.base.tables").merge
local scenes = require "ropelab.ops.rope.scene"

-- The size of the few large random cases.
local CPU_ELEMENTS, GPU_ELEMENTS = 2e4, 2e6

---@param case ropelab.RopeCase
---@param subject ropelab.ConformSubject
---@param is_own boolean
---@return ropelab.ConformScene
local function stage(case, subject, is_own)
  forms.fit(case, subject)
  case.configs = subject.impl.name == "fused" and case.configs or nil
  ---@type any
  local scene = scenes.build(case, subject.device, subject.impl.definition ~= nil)
  scene.inputs = scenes.operands(scene, "x")
  local inplace, dense = case.output == "inplace", { case = merge(case, { y = {} }) }
  scene.outputs = inplace and scene.inputs
    or scenes.operands(case.output == "new" and merge(scene, dense) or scene, "y")
  if not is_own then -- these raise at an invalid call, and run no kernel
    local outputs = { out = not inplace and scene.outputs or nil, inplace = inplace }
    scene.rope:config(scene.inputs, merge(scene.call, outputs))
    scene.rope:reference(scene.inputs[1], scene.call):free()
  end
  return scene
end

---@param impl ropelab.Impl
---@return boolean
local function knows_axes(impl)
  return not impl.definition or impl.definition.axes == true
end

---@type ropelab.Suite
local suite = {
  where = "rl.conform",
  registry = impls.registry,
  trivial = "the input itself",
  vacuous_share = 1 / 4, -- a lone token at position 0 still tests the writes
  fixed = function(device, impl)
    return forms.add_long(fixed(device ~= "cpu"), knows_axes(impl))
  end,
  draw = function(seed, device, impl)
    -- Few random cases would be plain by chance, and many kernels take no others.
    local kind = seed % 3 == 0 and "plain" or seed % 3 == 1 and knows_axes(impl) and "axes" or nil
    return draw(seed, device == "cpu" and CPU_ELEMENTS or GPU_ELEMENTS, kind)
  end,
  read = cases.read,
  brief = cases.brief,
  simplify = require "ropelab.ops.rope.conform.simplify",
  stage = stage,
  exercise = require "ropelab.ops.rope.conform.exercise",
}

---Puts an implementation through fixed hard cases and seeded random ones. It stops at the first
---failure, shrinks it to a small case, and gives its explanation and a line that reproduces it.
---@param name string built in, or given to `rl.register_rope`
---@param options? ropelab.ConformOptions
---@return ropelab.Conformance
local function conform(name, options)
  local result = conformance(suite, name, options)
  result.backward = result.backward == true
  return result
end

return { run = conform, suite = suite }
