-- Draws what image and video models use: sections, matrices, grids, fractions and xPos.
local random = require "ropelab.operator.random"

local chance, integer, list = random.chance, random.integer, random.list
local maybe, pick = random.maybe, random.pick

local draw_axes = {}

local MAX_AXES = 4
local STARTS, STEPS = { 0, 0, 1, -7, 300, 2 ^ 33 }, { 1, 1, 1, 2, -1, 0, 1000 }
local FRACTIONS = { 0.5, -0.3, 1 / 3, 2 * math.pi / 14 }

---@param plan table
---@param count integer
---@param has_table boolean
local function draw_sections(plan, count, has_table)
  local pair_count = plan.rotary_dim / 2
  local ends = list(count - 1, 0, pair_count)
  table.sort(ends)
  ends[count], plan.sections = pair_count, {}
  for i = 1, count do
    plan.sections[i] = ends[i] - (ends[i - 1] or 0)
  end
  plan.pairing = chance(0.3) and "section_half" or plan.pairing
  local scaling = plan.scaling and plan.scaling.type
  if not (has_table or plan.inv_freq or scaling == "longrope" or scaling == "proportional") then
    plan.section_freqs = pick { "restart", "restart", "shared" }
  end
end

---@param case ropelab.RopeCase
---@param count integer
local function draw_matrix(case, count)
  local plan, by_head = case.plan, chance(0.5)
  case.heads[2] = by_head and case.heads[2] and case.heads[1] or case.heads[2]
  plan.base, plan.scaling, plan.seq_len = nil, nil, nil
  plan.inv_freq = {
    axes = by_head and "ahp" or "ap",
    sizes = { a = count, h = case.heads[1], p = plan.rotary_dim / 2 },
    dtype = pick { "f32", "f64" },
    low = -1,
    high = pick { 1, 4, 16000 },
  }
end

---Gives a plan that has its frequencies their axes.
---@param case ropelab.RopeCase
---@param has_table boolean
---@return integer? # how many, if `positions` has them in front
function draw_axes.plan(case, has_table)
  if chance(0.15) then
    return nil
  end
  local count = integer(1, MAX_AXES)
  if has_table or chance(0.65) then
    draw_sections(case.plan, count, has_table)
  else
    draw_matrix(case, count)
  end
  return count
end

---@param tokens integer
---@param dims integer
---@return integer[] # sizes whose product is at most `tokens`
local function draw_shape(tokens, dims)
  local shape = {}
  for left = dims, 1, -1 do
    local is_full = left == 1 and chance(0.7)
    local size = is_full and tokens or integer(1, math.min(tokens, math.ceil(tokens ^ (1 / left))))
    table.insert(shape, integer(1, #shape + 1), size)
    tokens = math.floor(tokens / size)
  end
  return shape
end

---@param case ropelab.RopeCase
---@param count integer of axes
---@param has_table boolean
---@return number # above the size of every coordinate
function draw_axes.grid(case, count, has_table)
  local prefix = chance(0.5) and integer(0, math.min(case.seq - 1, 5)) or nil
  local dims = chance(0.7) and count or integer(1, MAX_AXES)
  local grid = { shape = draw_shape(case.seq - (prefix or 0), dims), prefix = prefix }
  grid.axes = (dims ~= count or chance(0.3)) and list(count, 1, dims) or nil
  local reach = case.seq
  if chance(0.7) then
    grid.start, grid.step = {}, {}
    for a = 1, count do
      local start = has_table and integer(0, 9) or maybe(0.2, FRACTIONS) or pick(STARTS)
      local step = has_table and integer(0, 2) or maybe(0.2, FRACTIONS) or pick(STEPS)
      grid.start[a], grid.step[a] = start, step
      reach = math.max(reach, math.ceil(math.abs(start) + math.abs(step) * case.seq) + 1)
    end
  end
  case.call.grid = grid
  return reach
end

---The gains stay below 7, so that two rotations in turn fit in f16.
---@param plan table
---@param reach number above the size of every position
function draw_axes.xpos(plan, reach)
  plan.xpos = {
    scale_base = reach * pick { 1, 3, -1 },
    center = maybe(0.7, { math.floor(reach / 2), 0.5 }),
  }
end

return draw_axes
