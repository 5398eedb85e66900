-- Holds one implementation, on one scene, to the reference and to the adjoint identity.
local arrange = require "ropelab.ops.rope.arrange"
local device = require "ropelab.base.device"
local dtype = require "ropelab.base.dtype"
local forms = require "ropelab.ops.rope.conform.forms"
local judge = require "ropelab.ops.rope.judge"
local merge = require("ropelab.base.tables").merge
local scenes = require "ropelab.ops.rope.scene"
local storage = require "ropelab.tensor.storage"
local unsupported = require("ropelab.ops.rope.apply").unsupported

---@class ropelab.ConformScene: ropelab.Scene
---@field inputs ropelab.Tensor[]
---@field outputs ropelab.Tensor[] the inputs, in place

local ROUNDINGS = { exact = 1, f32_angles = 1, fast_math = 1, dtype = 5 }
-- The second contents are small, so that an error of fixed size cannot hide.
local FIRST_REACH, SECOND_REACH = 2, 1e-3
local OVERLAP_ARCH = 90

---@param scene ropelab.ConformScene
---@param subject ropelab.ConformSubject
---@return table # of each call, on the scene's own tensors
local function call_options(scene, subject)
  local output = scene.case.output
  return merge(scene.call, {
    impl = subject.impl.name,
    config = subject.config,
    out = output == "out" and scene.outputs or nil,
    inplace = output == "inplace",
  })
end

---Sets the case's config, with the widest vectors up to its wish that these tensors allow. A config
---that is refused for another reason is refused again by the call.
---@param scene ropelab.ConformScene
---@param options table
local function fit_config(scene, options)
  local config = merge(scene.case.configs[scene.device == "cpu" and "cpu" or "cuda"])
  local rope, narrowest = scene.rope, dtype.size(scene.case.dtype)
  config.overlap = device.describe(scene.device).arch >= OVERLAP_ARCH and config.overlap or nil
  config.vector_bytes = config.vector_bytes and math.max(config.vector_bytes, narrowest)
  options.config = config
  while
    (config.vector_bytes or 0) > narrowest and not pcall(rope.config, rope, scene.inputs, options)
  do
    config.vector_bytes = config.vector_bytes / 2
  end
end

---@param tensors ropelab.Tensor[]
---@return ropelab.Tensor[]
local function clones(tensors)
  return storage.map(tensors, tensors[1].clone)
end

---Two calls in one direction: on what the inputs hold, then on small contents at new positions.
---@param scene ropelab.ConformScene
---@param session ropelab.TrialSession
---@param options table
---@param direction "forward"|"backward"
---@param arithmetic string
---@return ropelab.Tensor[] # the first call's outputs
local function rotate(scene, session, options, direction, arithmetic)
  local rope, x, output, first = scene.rope, scene.inputs, scene.case.output, nil
  local bound = merge(scene.call, { backward = direction == "backward", arithmetic = arithmetic })
  scenes.redraw_positions(scene, scenes.seed(scene.case, 1))
  scenes.place_sequences(scene, false)
  session:try {
    step = direction,
    args = { x[1], x[2] or false, scene.outputs[1], scene.outputs[2] or false },
    roles = output == "inplace" and { "inouts", "inouts", "inouts", "inouts" }
      or { [3] = "outputs", [4] = "outputs" },
    names = x[2] and { "q", "k", "the output for q", "the output for k" } or { "x", "", "y" },
    constants = judge.side_inputs(rope, scene.call),
    run = function(q, k, q_out, k_out)
      local y = { q_out, k_out or nil }
      local own = merge(options, { out = options.out and y })
      local results = { rope[direction](rope, { q, k or nil }, own) }
      for i, result in ipairs(output == "new" and results or {}) do
        y[i]:copy(result)
      end
    end,
    check = function(after)
      local y = { after[3], after[4] or nil }
      local verdict = rope:check(x, y, bound)
      y = (not first or not verdict.ok) and clones(y) or y
      first = first or y
      return verdict, function()
        return rope:explain(x, y, bound)
      end
    end,
    refill = function()
      scenes.redraw_positions(scene, scenes.seed(scene.case, 2))
      scenes.place_sequences(scene, true)
      scenes.fill(x, SECOND_REACH, scenes.seed(scene.case, 2))
    end,
  }
  return first --[[@as ropelab.Tensor[] ]]
end

---@param left ropelab.Tensor[]
---@param right ropelab.Tensor[]
---@return number
local function dot(left, right)
  local total = 0
  for i, tensor in ipairs(left) do
    if tensor:numel() > 0 then
      total = total + (tensor:to { dtype = "f64" } * right[i]):sum()
    end
  end
  return total
end

---<A x, g> = <x, A' g>, with g = A x: an unrelated g would leave both sides lost in the rounding.
---@param scene ropelab.ConformScene
---@param arithmetic string
---@param x ropelab.Tensor[]
---@param y ropelab.Tensor[] A x
---@param z ropelab.Tensor[] A' y
---@return string? # how it fails
local function check_adjoint(scene, arithmetic, x, y, z)
  local yy, xz = dot(y, y), dot(x, z)
  local roundoff = ROUNDINGS[arithmetic] * dtype.TRAITS[x[1].dtype].roundoff + 16 * 2 ^ -24
  -- Each side is off by at most sqrt(2) roundoffs of this; a table's entries add another sqrt(2).
  local xx = dot(x, x)
  local size = math.max(1, scene.rope.amplitude) * math.sqrt(xx * yy)
  size = scene.rope.xpos and math.max(size, math.sqrt(xx * dot(z, z))) or size
  if math.abs(yy - xz) > 4 * roundoff * size + 1e-7 then
    local template = "they are not each other's transpose: <A x, g> is %.9g but <x, A' g> is %.9g"
    return template:format(yy, xz)
  end
end

---@param scene ropelab.ConformScene
---@param options table
---@return ("forward"|"backward")[] # those that the implementation takes, in the case's order
---@return string? # why there are none
local function supported_directions(scene, options)
  local reason = unsupported(options.impl, scene.rope, scene.inputs, options)
  if reason then
    return {}, reason
  elseif unsupported(options.impl, scene.rope, scene.inputs, options, true) then
    return { "forward" }
  end
  return scene.case.backward_first and { "backward", "forward" } or { "forward", "backward" }
end

---@param scene ropelab.ConformScene
---@param subject ropelab.ConformSubject
---@param session ropelab.TrialSession
local function exercise(scene, subject, session)
  local options, arithmetic = call_options(scene, subject), subject.impl.arithmetic
  if options.impl == "fused" and scene.case.configs and options.config == nil then
    fit_config(scene, options)
  end
  local directions, reason = supported_directions(scene, options)
  session.outcome.unsupported, session.outcome.backward = reason, #directions == 2
  if reason then
    return
  end
  forms.note(subject, scene)
  scenes.fill(scene.inputs, FIRST_REACH, scenes.seed(scene.case, 1))
  local x = clones(scene.inputs)
  local y = rotate(scene, session, options, directions[1], arithmetic)
  if not directions[2] then
    return
  end
  local holds_y = true -- a broadcast input cannot
  for i, input in ipairs(scene.inputs) do
    local part = arrange.distinct(input)
    holds_y = holds_y and part:numel() == input:numel()
    part:copy(y[i]:as_strided(part.shape, y[i].strides))
  end
  local z = rotate(scene, session, options, directions[2], arithmetic)
  session.step = "forward and backward"
  local detail = holds_y and check_adjoint(scene, arithmetic, x, y, z)
  if detail then
    session:fail { check = "adjoint", detail = detail }
  end
end

return exercise
