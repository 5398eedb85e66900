-- A case made real on a device: its plan, the options that place its tokens, and its tensors.
local arrange = require "ropelab.ops.rope.arrange"
local contents = require "ropelab.operator.contents"
local create = require "ropelab.tensor.create"
local merge = require("ropelab.base.tables").merge
local plan = require "ropelab.ops.rope.plan"
local storage = require "ropelab.tensor.storage"
local validate = require "ropelab.base.validate"

---@class ropelab.Scene
---@field case ropelab.RopeCase
---@field device string
---@field rope ropelab.Rope
---@field call table the options that place the tokens

local scenes = {}

-- The guard cannot copy what a plan or a call's options hold, so a read just past one finds these.
local MARGIN = 256
local SEEDS_PER_CASE, SEEDS_PER_ROUND = 64, 16

---@param case ropelab.RopeCase
---@param round integer from 0 to 3
---@return integer # the first of a run of seeds
function scenes.seed(case, round)
  return case.seed % 2 ^ 40 * SEEDS_PER_CASE + round * SEEDS_PER_ROUND
end

---@param tensor ropelab.Tensor
---@param recipe { values: integer[]?, low: number?, high: number? }
---@param seed integer
local function fill(tensor, recipe, seed)
  local part = arrange.distinct(tensor)
  if recipe.values then
    part:copy(create.tensor(recipe.values, { dtype = part.dtype, device = part.device }))
  else
    contents.uniform(part, recipe.low, recipe.high, seed)
  end
  part:free()
end

---In a table with an entry for each channel, gives both channels of a pair the same one.
---@param table_ ropelab.Tensor
---@param options table of the plan
local function match_pairs(table_, options)
  local view, width = arrange.distinct(table_), options.rotary_dim or options.head_dim
  if view.shape[#view.shape] ~= width then
    return
  end
  local firsts, seconds = plan.channels(merge(options, { rotary_dim = width }))
  local sources = {}
  for i, channel in ipairs(firsts) do
    sources[channel + 1], sources[seconds[i] + 1] = channel, channel
  end
  view:copy(view:index_select(-1, create.tensor(sources, { dtype = "i64", device = view.device })))
end

---@param described table options, some of which are recipes
---@param device string
---@param seed integer
---@return table
local function build_options(described, device, seed)
  local options = merge(described)
  for i, key in ipairs(validate.sorted_keys(described)) do
    local recipe = options[key]
    if type(recipe) == "table" and not getmetatable(recipe) and recipe.sizes then
      local where = { dtype = recipe.dtype, device = device }
      options[key] = arrange.place(recipe.axes, recipe.sizes, recipe.memory or {}, where, MARGIN)
      fill(options[key], recipe, seed + i)
    end
  end
  return options
end

---@param case ropelab.RopeCase
---@param device string
---@param one_angle? boolean each pair has one angle, as `rope:tables` needs to describe the plan
---@return ropelab.Scene
function scenes.build(case, device, one_angle)
  local rope = case.plan
  if not plan.is_plan(rope) then
    local options = build_options(case.plan, device, scenes.seed(case, 0))
    for _, name in ipairs(one_angle and { "freqs", "cos", "sin" } or {}) do
      if options[name] ~= case.plan[name] then
        match_pairs(options[name], options)
      end
    end
    rope = plan.new(options)
  end
  local call = build_options(case.call, device, scenes.seed(case, 3))
  return { case = case, device = device, rope = rope, call = call }
end

---New tensors for Q, and for K if there is one.
---@param scene ropelab.Scene
---@param side "x"|"y"
---@return ropelab.Tensor[]
function scenes.operands(scene, side)
  local case, layout, operands = scene.case, scene.rope.layout, {}
  local joined = side == "x" and case.v_heads
  local counts = joined and { case.heads[1] + (case.heads[2] or 0) + joined } or case.heads
  for i, heads in ipairs(counts) do
    local sizes = { b = case.batch, s = case.seq, t = case.seq, h = heads, d = scene.rope.head_dim }
    local options = { dtype = case.dtype, device = scene.device }
    operands[i] = arrange.place(layout, sizes, case[side][i] or {}, options)
  end
  if joined then
    local qkv, dim = operands[1], assert(layout:find "h")
    for i, heads in ipairs(case.heads) do
      operands[i] = qkv:narrow(dim, i == 1 and 1 or case.heads[1] + 1, heads)
    end
    qkv:free()
  end
  return operands
end

---Writes inputs where they lie: a second tensor of their size might not fit.
---@param inputs any a tensor, or a list of them
---@param reach number the values lie within this of 0
---@param seed integer the first of three
function scenes.fill(inputs, reach, seed)
  for i, tensor in ipairs(storage.tensors { inputs }) do
    fill(tensor, { low = -reach, high = reach }, seed + i)
  end
end

---Draws the position ids again, where they were drawn.
---@param scene ropelab.Scene
---@param seed integer
function scenes.redraw_positions(scene, seed)
  local recipe = scene.case.call.positions
  if recipe ~= scene.call.positions then
    fill(scene.call.positions, recipe, seed)
  end
end

---@param scene ropelab.Scene
---@param name "offset"|"cu_seqlens"
---@param move? fun(values: integer[], i: integer): integer
local function rewrite(scene, name, move)
  local recipe, values = scene.case.call[name], {}
  if recipe ~= scene.call[name] and recipe.values then
    for i, value in ipairs(recipe.values) do
      values[i] = move and move(recipe.values, i) or value
    end
    fill(scene.call[name], { values = values }, 0)
  end
end

---@param values integer[]
---@param i integer
---@return integer
local function mirrored_boundary(values, i)
  return values[#values] - values[#values + 1 - i] + values[1]
end

---@param values integer[]
---@param i integer
---@return integer
local function mirrored_half(values, i)
  return math.floor(values[#values + 1 - i] / 2)
end

---Gives the tensors of boundaries and offsets their case's values, or others that are as valid:
---the sequences in reverse order, at half their offsets.
---@param scene ropelab.Scene
---@param is_moved boolean
function scenes.place_sequences(scene, is_moved)
  rewrite(scene, "cu_seqlens", is_moved and mirrored_boundary or nil)
  rewrite(scene, "offset", is_moved and mirrored_half or nil)
end

return scenes
