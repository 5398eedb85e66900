-- A case made real on a device: its plan and its tensors, each inside a guarded buffer.
local arrange = require "ropelab.ops.rope.conform.arrange"
local create = require "ropelab.tensor.create"
local dtype = require "ropelab.base.dtype"
local merge = require("ropelab.base.tables").merge
local plan = require "ropelab.ops.rope.plan"
local validate = require "ropelab.base.validate"

---@class ropelab.SceneBuffer
---@field name string
---@field view ropelab.Tensor the tensor in it, before any broadcast
---@field whole ropelab.Tensor
---@field before ropelab.Tensor what it must hold between calls
---@field recipe ropelab.TensorRecipe

---@class ropelab.Scene
---@field case ropelab.ConformCase
---@field device string
---@field rope ropelab.Rope
---@field call table the options that place the tokens
---@field inputs ropelab.Tensor[]
---@field slots ropelab.Tensor[] where each input is written: itself, unless it is broadcast
---@field outputs? ropelab.Tensor[]
---@field buffers ropelab.SceneBuffer[] those of the operands hold only their guard between calls

local scenes = {}

-- It differs from the inputs' guard, so that a copy from one guard to the other shows.
scenes.OUTPUT_GUARD = -768

local SEEDS_PER_CASE, SEEDS_PER_ROUND = 64, 16

---@param scene ropelab.Scene
---@param round integer
---@param index integer
---@return integer
local function seed_of(scene, round, index)
  return scene.case.seed % 2 ^ 40 * SEEDS_PER_CASE + round * SEEDS_PER_ROUND + index
end

---@param scene ropelab.Scene
---@param name string
---@param recipe ropelab.TensorRecipe
---@param guard? number
---@return ropelab.Tensor
---@return ropelab.SceneBuffer
local function place(scene, name, recipe, guard)
  local sizes, memory = merge(recipe.sizes), recipe.memory or {}
  if memory.broadcast then
    sizes[memory.broadcast] = 1
  end
  local options = { dtype = recipe.dtype, device = scene.device }
  local view, whole = arrange.place(recipe.axes, sizes, memory, options, guard)
  local buffer =
    { name = name, view = view, whole = whole, before = whole:clone(), recipe = recipe }
  table.insert(scene.buffers, buffer)
  return view:expand(arrange.shape(recipe.axes, recipe.sizes)), buffer
end

---@param buffer ropelab.SceneBuffer
---@param seed integer
local function fill(buffer, seed)
  local recipe, view = buffer.recipe, buffer.view
  local options = { dtype = view.dtype, device = view.device }
  if recipe.values then
    view:copy(create.tensor(recipe.values, options))
  elseif dtype.is_integer(dtype.id(view.dtype, "case")) then
    view:copy(create.randint(view.shape, recipe.low, recipe.high, merge(options, { seed = seed })))
  else
    local range = { seed = seed, low = recipe.low, high = recipe.high }
    view:copy(create.rand(view.shape, merge(options, range)))
  end
  buffer.before:copy(buffer.whole)
end

---In a table with an entry for each channel, gives both channels of a pair the same one.
---@param buffer ropelab.SceneBuffer
---@param options table of the plan
local function match_pairs(buffer, options)
  local view, width = buffer.view, options.rotary_dim or options.head_dim
  local shape, strides = view.shape, view.strides
  local last = #shape
  if buffer.name == "cos_sin" or shape[last] ~= width then
    return
  end
  local step, interleaved = strides[last], options.pairing == "interleaved"
  shape[last], strides[last] = width / 2, interleaved and 2 * step or step
  shape[last + 1], strides[last + 1] = 2, interleaved and step or step * width / 2
  local paired = view:as_strided(shape, strides)
  paired:select(last + 1, 2):copy(paired:select(last + 1, 1):clone())
  buffer.before:copy(buffer.whole)
end

---@param scene ropelab.Scene
---@param described table options, some of which are recipes
---@return table
local function build_options(scene, described)
  local options = merge(described)
  for _, key in ipairs(validate.sorted_keys(described)) do
    if type(options[key]) == "table" and options[key].axes then
      local tensor, buffer = place(scene, key, options[key])
      fill(buffer, seed_of(scene, 0, #scene.buffers))
      options[key] = tensor
    end
  end
  return options
end

---@param scene ropelab.Scene
---@param side "x"|"y"
---@return ropelab.Tensor[] operands
---@return ropelab.Tensor[] slots
local function build_operands(scene, side)
  local case, layout, operands, slots = scene.case, scene.rope.layout, {}, {}
  local joined = side == "x" and case.v_heads
  for i, heads in ipairs(joined and { case.heads[1] + case.heads[2] + joined } or case.heads) do
    local name = joined and "qkv" or #case.heads == 1 and "x" or i == 1 and "q" or "k"
    local operand, buffer = place(scene, side == "x" and name or "the output for " .. name, {
      axes = layout,
      sizes = { b = case.batch, s = case.seq, t = case.seq, h = heads, d = scene.rope.head_dim },
      dtype = case.dtype,
      memory = case[side][i],
    }, side == "y" and scenes.OUTPUT_GUARD or nil)
    operands[i], slots[i] = operand, buffer.view
  end
  if joined then
    local qkv, dim, q_heads = operands[1], assert(layout:find "h"), case.heads[1]
    operands = { qkv:narrow(dim, 1, q_heads), qkv:narrow(dim, q_heads + 1, case.heads[2]) }
    return operands, operands
  end
  return operands, slots
end

---@param case ropelab.ConformCase
---@param device string
---@param one_angle? boolean each pair has one angle, as `rope:tables` needs to describe the plan
---@return ropelab.Scene
function scenes.build(case, device, one_angle)
  ---@type any
  local scene = { case = case, device = device, buffers = {} }
  scene.rope = plan.new(build_options(scene, case.plan))
  for _, buffer in ipairs(one_angle and scene.buffers or {}) do
    match_pairs(buffer, case.plan)
  end
  scene.call = build_options(scene, case.call)
  scene.inputs, scene.slots = build_operands(scene, "x")
  scene.outputs = case.output == "out" and build_operands(scene, "y") or nil
  return scene
end

---Raises unless the scene is a valid call, without running any kernel on it.
---@param scene ropelab.Scene
function scenes.vet(scene)
  local outputs = { out = scene.outputs, inplace = scene.case.output == "inplace" }
  scene.rope:config(scene.inputs, merge(scene.call, outputs))
  scene.rope:reference(scene.inputs[1], scene.call)
end

---Draws the position ids of a round, and gives values for the inputs.
---@param scene ropelab.Scene
---@param round integer from 1 to 3
---@param reach number the values lie within this of 0
---@return ropelab.Tensor[] # dense, and in the shapes of the inputs
function scenes.draw_contents(scene, round, reach)
  for _, buffer in ipairs(scene.buffers) do
    if buffer.name == "positions" then
      fill(buffer, seed_of(scene, round, 0))
    end
  end
  local values, options = {}, { dtype = scene.case.dtype, device = scene.device }
  for i, slot in ipairs(scene.slots) do
    local range = { low = -reach, high = reach, seed = seed_of(scene, round, i) }
    values[i] = create.rand(slot.shape, merge(options, range))
    values[i] = values[i]:expand(scene.inputs[i].shape):contiguous()
  end
  return values
end

return scenes
