-- Draws the options of a plan.
local draw_memory = require "ropelab.ops.rope.conform.draw_memory"
local random = require "ropelab.operator.random"

local chance, integer, list = random.chance, random.integer, random.list
local maybe, pick, draw_tensor = random.maybe, random.pick, draw_memory.tensor

---@param plan table
---@param is_large boolean
---@param is_narrow boolean
local function draw_slice(plan, is_large, is_narrow)
  local unit = is_large and 8 or is_narrow and pick { 1, 1, 2 } or pick { 1, 2, 4, 8, 8, 8 }
  plan.rotary_dim = 2 * unit * integer(1, 8)
  local passing = chance(0.5) and integer(1, 5) or 0
  plan.head_dim = plan.rotary_dim + unit * passing
  plan.rotary_offset = unit * integer(0, passing)
end

---@param plan table
local function draw_scaling(plan)
  local name = pick { "linear", "dynamic", "llama3", "yarn", "longrope", "proportional" }
  local scaling = { type = name, factor = pick { 1, 2.5, 8, 40 } }
  if name == "dynamic" then
    scaling.max_position_embeddings, plan.seq_len = 2048, maybe(0.8, { 100, 5000 })
  elseif name == "llama3" then
    scaling.low_freq_factor, scaling.high_freq_factor = 1, pick { 4, 32 }
    scaling.original_max_position_embeddings = 8192
  elseif name == "yarn" then
    scaling.original_max_position_embeddings, scaling.truncate = 4096, chance(0.5)
    scaling.attention_factor = maybe(0.3, { 1, 0.8 })
  elseif name == "longrope" then
    scaling.short_factor = list(plan.rotary_dim / 2, 8, 16, 1 / 8)
    scaling.long_factor = list(plan.rotary_dim / 2, 1, 60)
    scaling.original_max_position_embeddings, plan.seq_len = 4096, maybe(0.8, { 100, 5000 })
  elseif name == "proportional" then
    scaling.partial_rotary_factor = pick { 0.25, 0.5, 1 }
    plan.head_dim, plan.rotary_offset = plan.rotary_dim, 0
  end
  plan.scaling = scaling
end

---@param plan table
local function draw_frequencies(plan)
  plan.angles = maybe(0.3, { "f32" })
  if chance(0.2) then
    plan.inv_freq = list(plan.rotary_dim / 2, -100, 4000, 1 / 997)
    return
  end
  plan.base = maybe(0.6, { 100, 500000, 1e6 })
  if chance(0.5) then
    draw_scaling(plan)
  end
end

---@param case ropelab.RopeCase
---@param source string
---@param rows integer
local function draw_tables(case, source, rows)
  local plan, dtype = case.plan, pick { "f32", case.dtype }
  local sizes = { b = pick { 1, case.batch, case.batch }, s = rows, h = 1, i = 1 }
  sizes.d = plan.rotary_dim
  if source == "freqs" then
    local reach = pick { 4, 60000 }
    plan.freqs = draw_tensor(pick { "sd", "shid" }, sizes, dtype, -reach, reach)
  elseif source == "cos_sin" then
    plan.cos_sin = draw_tensor("sd", sizes, dtype, -1, 1)
  else
    local axes = source == "per_token" and pick { "bsd", "bshd" } or "sd"
    sizes.d = sizes.d / integer(1, 2)
    plan.cos = draw_tensor(axes, sizes, dtype, -1, 1)
    plan.sin = draw_tensor(axes, sizes, dtype, -1, 1)
  end
end

---@param plan table
local function draw_sections(plan)
  local pair_count = plan.rotary_dim / 2
  local h = integer(0, math.ceil(pair_count / 2))
  local w = integer(0, math.floor(pair_count / 2))
  plan.sections = { pair_count - h - w, h, w }
  plan.section_order = pick { "blocks", "interleaved" }
end

return {
  slice = draw_slice,
  frequencies = draw_frequencies,
  tables = draw_tables,
  sections = draw_sections,
}
