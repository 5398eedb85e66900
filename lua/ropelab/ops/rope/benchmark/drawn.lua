-- The group `drawn`: seeded random points over all of the case's parameters.
local dtypes = require "ropelab.base.dtype"
local literal = require "ropelab.operator.literal"
local merge = require("ropelab.base.tables").merge
local random = require "ropelab.operator.random"

local chance, integer, maybe, pick = random.chance, random.integer, random.maybe, random.pick

local drawn = {}

local MB = 1e6
-- The least and the most bytes that a row moves.
drawn.SIZES = { large = { 64 * MB, 200 * MB }, medium = { 1 * MB, 20 * MB } }
drawn.COUNT = 60

local HEADS = { 1, 1, 2, 3, 4, 5, 7, 8, 12, 14, 16, 24, 28, 32, 32, 40, 48, 64, 96, 128 }
local HEAD_DIMS = { 32, 48, 64, 64, 72, 80, 88, 96, 112, 120, 128, 128, 128, 160, 192, 256 }
local TABLES = { "freqs", "cos_sin", "pair_tables", "channel_tables" }
-- A table has a row for each position, and models have few that are longer.
local LONGEST = 4096
local WORST_SHOWN, STRIDE_OF_SEEDS = 5, 2 ^ 14

---@param p ropelab.Params
local function draw_head(p)
  p.heads, p.head_dim = pick(HEADS), pick(HEAD_DIMS)
  p.kv_heads = chance(0.4) and math.min(p.heads, pick { 1, 2, 4, 8, p.heads }) or nil
  p.dtype, p.pairing = pick { "bf16", "bf16", "f16", "f32" }, maybe(0.4, { "interleaved" })
  p.rotary = maybe(0.35, { 0.25, 0.5, 0.5, 0.75 })
  p.trailing = p.rotary and maybe(0.3, { true })
  -- In place, a slice lies scattered in memory, so no dense copy is its limit.
  p.inplace = not p.rotary and maybe(0.3, { true }) or nil
  p.layout = maybe(0.5, { "sbhd", "bhsd", "thd" })
  p.memory = maybe(0.25, { "qkv", "qkv", "qkv", "swapped" })
  p.direction = maybe(0.3, { "backward" })
end

---@param p ropelab.Params
local function draw_angles(p)
  p.source = maybe(0.35, TABLES)
  p.table_dtype = p.source and maybe(0.4, { "input" })
  p.count_table = p.source and true
  if chance(0.7) then
    p.positions = maybe(0.55, { "ids", "packed" })
    p.lengths = p.positions == "packed" and pick { "equal", "uniform", "skewed" } or nil
    p.mrope = p.positions == "ids" and maybe(0.3, { "blocks", "interleaved" }) or nil
    p.xpos = not p.mrope and maybe(0.05, { true }) or nil
    return
  end
  p.positions = pick { "grid", "ids", p.source and "ids" or "fractions" }
  p.grid_prefix = p.positions == "grid" and maybe(0.3, { 1, 5 }) or nil
  p.sections = integer(2, 4)
  p.source = p.source or maybe(0.25, { "matrix", "head_matrix" })
  if p.source == "head_matrix" then
    p.kv_heads = p.kv_heads and p.heads
  elseif p.source ~= "matrix" then
    p.section_freqs, p.pairing =
      maybe(0.8, { "restart" }), maybe(0.15, { "section_half" }) or p.pairing
  end
end

---@param p ropelab.Params
---@param least number bytes
---@param most number
local function draw_lengths(p, least, most)
  local token = 2 * (p.heads + (p.kv_heads or 0)) * p.head_dim * dtypes.size(p.dtype)
  -- The rounding up below adds at most an eighth.
  local bytes = least * (most * 7 / 8 / least) ^ (integer(0, 1000) / 1000)
  local tokens = math.max(math.ceil(bytes / token), (p.grid_prefix or 0) + 1)
  local batch = math.min(pick { 1, 1, 2, 3, 4, 8, 16, 64 }, math.ceil(tokens / 16))
  p.batch = math.max(batch, math.ceil(tokens / LONGEST))
  p.seq = math.ceil(tokens / p.batch)
  p.past = p.seq < LONGEST / 2 and maybe(0.2, { 1, 777, LONGEST / 2 }) or nil
  if p.count_table and p.lengths and p.batch * p.seq > LONGEST then
    p.lengths = nil -- or else one sequence could outgrow the table
  end
end

---@param seed integer
---@param size string one of SIZES
---@param number integer which of the seed's draws
---@param divisor? number shrinks it
---@return ropelab.Params
function drawn.point(seed, size, number, divisor)
  random.start(seed * STRIDE_OF_SEEDS + 2 * number + (size == "large" and 1 or 0))
  local p, least, most = {}, unpack(drawn.SIZES[size])
  draw_head(p)
  draw_angles(p)
  draw_lengths(p, least / (divisor or 1), most / (divisor or 1))
  return p
end

---@param params ropelab.Params `row`, `seed` and `draw`, and any of the case's own, which win
---@param divisor number
---@return ropelab.Params
function drawn.of_row(params, divisor)
  local p = drawn.point(params.seed, params.row, params.draw, divisor)
  if params.positions and params.positions ~= p.positions then -- these went with the drawn ones
    p.lengths, p.grid_prefix, p.mrope = nil, nil, nil
  end
  p = merge(p, params)
  p.row, p.seed, p.draw = nil, nil, nil
  return p
end

---@param rows ropelab.Row[] of one size, each with a share of the copy
---@param divisor number
---@return string[]
local function summarise_size(rows, divisor)
  local logs = 0
  for _, row in ipairs(rows) do
    logs = logs + math.log(row.copy_ratio)
  end
  table.sort(rows, function(a, b)
    return a.copy_ratio < b.copy_ratio
  end)
  local template = "%s, %d timed: the geometric mean is %.1f%% of a copy, and the lowest %.1f%%"
  local mean, lowest = math.exp(logs / #rows), rows[1].copy_ratio
  local lines = { template:format(rows[1].params.row, #rows, 100 * mean, 100 * lowest) }
  for i = 1, math.min(WORST_SHOWN, #rows) do
    local p = rows[i].params
    local point = literal.source(drawn.of_row(p, divisor))
    lines[i + 1] = ("  %5.1f%%  seed %d, draw %d: %s"):format(
      100 * rows[i].copy_ratio,
      p.seed,
      p.draw,
      point
    )
  end
  return lines
end

---@param rows ropelab.Row[]
---@param divisor number as the points had it
---@return string # for each size that was timed: its mean, its lowest share and its worst points
function drawn.summary(rows, divisor)
  local parts = {}
  for _, size in ipairs { "large", "medium" } do
    local timed = {}
    for _, row in ipairs(rows) do
      timed[#timed + 1] = row.params.row == size and row.copy_ratio and row or nil
    end
    parts[#parts + 1] = timed[1] and table.concat(summarise_size(timed, divisor), "\n")
  end
  return table.concat(parts, "\n")
end

return drawn
