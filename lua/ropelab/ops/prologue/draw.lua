-- The conformance cases of one prologue: calls, as points. They need no device.
local merge = require("ropelab.base.tables").merge
local points = require "ropelab.ops.prologue.point"
local random = require "ropelab.operator.random"
local ropes = require "ropelab.ops.rope.plan"
local validate = require "ropelab.base.validate"

local chance, integer, maybe, pick = random.chance, random.integer, random.maybe, random.pick

local draw = {}

local DTYPES = { "bf16", "f32", "f16" }
local FP8 = { cache = "nhd", cache_dtype = "f8e4m3", q_dtype = "f8e4m3" }
local SMALL = { batch = 2, seq = 3, heads = 3, kv_heads = 2 }
-- Heads and tokens either side of a warp and a block, and enough rows to stop a sum in bf16.
local SIZES = {
  { batch = 1, seq = 1, heads = 1, kv_heads = 1 },
  { batch = 1, seq = 8, heads = 64, kv_heads = 8 },
  { batch = 3, seq = 1, heads = 33, kv_heads = 5 },
  { batch = 2, seq = 131, heads = 2, kv_heads = 1 },
}
local CALLS = {
  { inplace = true },
  { inplace = true, memory = "qkv" },
  { bias = true },
  { past = 131071 },
  { positions = "ids", past = 4096 },
  { positions = "fractions" },
  { positions = "grid", grid_prefix = 1 },
  { positions = "packed", lengths = "skewed" },
  { cache = "mla", kv_heads = 1 },
}
local CACHE_OPTIONS = validate.set { "slots", "scales", "cache_dtype" }

---@param prologue ropelab.Prologue
---@param case ropelab.Params
---@return ropelab.Params # without what this prologue cannot have
local function fit(prologue, case)
  local rope, norm = prologue.rope, prologue.norm
  if case.positions == "packed" and rope.layout ~= "thd" then
    case.positions, case.lengths = nil, nil
  end
  if ropes.tables(rope) or rope.xpos then -- far positions leave the table, or f16's range
    case.past, case.positions = nil, case.positions == "fractions" and "ids" or case.positions
  end
  if case.cache == "mla" then
    case.kv_heads, case.tensors = 1, case.tensors ~= "v" and case.tensors or nil
  end
  if ropes.has_head_angles(rope) then
    case.heads = rope:inv_freq({ device = "cpu" }).shape[2]
    case.kv_heads, case.cache = case.heads, case.cache == "mla" and "nhd" or case.cache
  end
  if norm and norm.eps == 0 and case.contents == "sparse" then -- a zero row has no answer
    case.contents = nil
  end
  return case
end

---@param prologue ropelab.Prologue
---@return ropelab.Params[] # the plainest first
function draw.fixed(prologue)
  local all = {}
  ---@param ... ropelab.Params
  local function add(...)
    all[#all + 1] = fit(prologue, merge(SMALL, { dtype = DTYPES[#all % #DTYPES + 1] }, ...))
  end
  for _, kind in ipairs(points.CHOICES.contents) do
    for _ in ipairs(DTYPES) do
      add { contents = kind }
    end
  end
  for _, name in ipairs(validate.sorted_keys(points.CHOICES)) do
    for i, value in ipairs(name ~= "contents" and points.CHOICES[name] or {}) do
      if i > 1 then
        add(CACHE_OPTIONS[name] and FP8 or {}, { [name] = value })
      end
    end
  end
  for _, call in ipairs(CALLS) do
    add(call)
  end
  for _, size in ipairs(SIZES) do
    add(size, { dtype = "bf16" })
    add(size, FP8, { inplace = true, memory = "qkv", positions = "ids", slots = "padded" })
  end
  return all
end

---@param prologue ropelab.Prologue
---@param seed integer
---@param large_elements number one case in thirty has about this many
---@return ropelab.Params
function draw.case(prologue, seed, large_elements)
  random.start(seed)
  local case = { seed = seed, dtype = pick(DTYPES), batch = integer(1, 3), seq = integer(2, 9) }
  case.heads, case.kv_heads = pick { 1, 2, 3, 4, 5, 8, 12, 33 }, pick { 1, 1, 2, 3, 8 }
  if chance(1 / 30) then
    case.seq = case.seq
      + math.floor(
        large_elements / (case.batch * (case.heads + 2 * case.kv_heads) * prologue.rope.head_dim)
      )
  end
  case.contents, case.bias = maybe(0.6, points.CHOICES.contents), maybe(0.3, { true })
  if seed % 3 == 0 then -- few would be plain by chance, and many kernels take no others
    return fit(prologue, case)
  end
  for _, name in ipairs(validate.sorted_keys(points.CHOICES)) do
    case[name] = maybe(name == "tensors" and 0.25 or 0.5, points.CHOICES[name]) or case[name]
  end
  case.inplace, case.page = maybe(0.4, { true }), maybe(0.6, { 1, 3, 4, 64 })
  case.positions = maybe(0.7, { "ids", "ids", "fractions", "grid", "packed" })
  case.grid_prefix = case.positions == "grid" and maybe(0.5, { 1 }) or nil
  case.lengths = case.positions == "packed" and pick { "uniform", "skewed" } or nil
  case.past = maybe(0.5, { 1, 300, 4096, 2 ^ 20 })
  return fit(prologue, case)
end

return draw
