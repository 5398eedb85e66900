-- The fixed cases: sizes and arrangements at which RoPE kernels are known to break. Plain ones come
-- first, and small before large, so that the first failure is the easiest to understand.
local cases = require "ropelab.ops.rope.case"
local merge = require("ropelab.base.tables").merge

local DTYPES = { "f32", "bf16", "f16" }
local LAYOUTS = { "bshd", "sbhd", "bhsd", "thd" }
local PAIRINGS = { "half", "interleaved" }

-- Batch, seq, heads and head_dim; then rotary_dim and rotary_offset.
local SHAPES = {
  { 2, 5, 3, 8 },
  { 2, 7, 3, 64 },
  { 1, 8, 4, 128 },
  { 3, 5, 1, 128 },
  { 1, 2, 33, 64 },
  { 1, 1, 1, 2 },
  { 1, 3, 1, 6 },
  { 3, 3, 3, 96 },
  { 2, 5, 3, 80, 20 },
  { 2, 3, 2, 128, 96 },
  { 2, 3, 2, 33, 32 },
  { 1, 3, 2, 256, 64, 192 },
}

local FREQUENCIES = {
  { base = 500000 },
  { scaling = { type = "linear", factor = 4 } },
  { scaling = { type = "yarn", factor = 4, original_max_position_embeddings = 4096 } },
  { angles = "f32" },
}

-- One more than a CUDA grid's second and third dimensions hold.
local PAST_GRID = 65536

---@param axes string
---@param sizes table
---@param dtype string
---@param high number
---@return ropelab.TensorRecipe
local function ids(axes, sizes, dtype, high)
  return { axes = axes, sizes = sizes, dtype = dtype, low = 0, high = high }
end

-- Changes to a case with batch 2, seq 6 and 6 heads; or 12 tokens, where it names layout thd.
local PACKED = { layout = "thd" }
local VARIANTS = {
  { heads = { 6, 2 } },
  { heads = { 6, 0 } },
  { output = "new" },
  { output = "inplace" },
  { call = { offset = 255 } },
  { call = { offset = 131071 } },
  { call = { offset = 2 ^ 24 } },
  { call = { offset = { 7, 300 } } },
  { call = { positions = ids("bs", { b = 2, s = 6 }, "i64", 4096) } },
  { call = { positions = ids("s", { s = 6 }, "i32", 4096) } },
  { call = { cp = { size = 2, rank = 1 } } },
  { plan = PACKED, call = { cu_seqlens = { 0, 3, 3, 12 } } },
  { plan = PACKED, call = { cu_seqlens = { 0, 3, 7 } } },
  { plan = PACKED, call = { cu_seqlens = { 0, 5, 12 }, offset = { 40, 2 } } },
  { x = { { pad = 8 } } },
  { y = { { pad = 8 } } },
  { x = { { pad = 2 } }, y = { { pad = 1 } } },
  { x = { { order = "sbhd" } }, y = { { order = "bhsd" } } },
  { x = { { order = "bsdh" } } },
  { x = { { step = 2 } }, output = "inplace" },
  { x = { { broadcast = "b" } } },
  { x = { { broadcast = "d" } } },
  { heads = { 4, 2 }, v_heads = 2, output = "inplace" },
  { plan = { rotary_dim = 32 }, x = { { pad = 16 } } },
  { plan = { rotary_dim = 32, rotary_offset = 16 }, output = "inplace" },
  { x = { { start = 2 } } },
  { y = { { start = 1 } } },
}

---@param shape integer[] as in SHAPES
---@param dtype string
---@param plan? table
---@return table
local function plain(shape, dtype, plan)
  local batch, seq, heads, head_dim, rotary_dim, rotary_offset = unpack(shape)
  plan = merge(
    plan or {},
    { head_dim = head_dim, rotary_dim = rotary_dim, rotary_offset = rotary_offset }
  )
  if plan.layout == "thd" then
    batch, seq = 1, batch * seq
  end
  return { dtype = dtype, batch = batch, seq = seq, heads = { heads }, plan = plan }
end

---@param add fun(case: table)
local function add_small(add)
  for _, shape in ipairs(SHAPES) do
    for _, layout in ipairs(LAYOUTS) do
      for _, pairing in ipairs(PAIRINGS) do
        for _, dtype in ipairs(DTYPES) do
          add(plain(shape, dtype, { layout = layout, pairing = pairing }))
        end
      end
    end
  end
end

---@param add fun(case: table)
---@param on_gpu boolean
local function add_long(add, on_gpu)
  for _, dtype in ipairs(DTYPES) do
    for _, pairing in ipairs(PAIRINGS) do
      for _, plan in ipairs(FREQUENCIES) do
        add(plain({ 1, 9, 2, 128 }, dtype, merge(plan, { pairing = pairing })))
      end
      add(plain({ 1, 3, 1, 2050 }, dtype, { pairing = pairing }))
      -- bf16 holds positions up to 256, and f16 up to 2048.
      add(plain({ 1, 263, 1, 64 }, dtype, { pairing = pairing }))
      add(plain(on_gpu and { 2, 4099, 3, 128 } or { 1, 2053, 1, 4 }, dtype, { pairing = pairing }))
    end
  end
  for _, dtype in ipairs(on_gpu and DTYPES or { "f32" }) do
    for axis = 1, 3 do
      local shape = { 1, 2, 1, on_gpu and 64 or 2 }
      shape[axis] = PAST_GRID + 1
      add(plain(shape, dtype))
    end
  end
end

---@param add fun(case: table)
local function add_variants(add)
  for _, variant in ipairs(VARIANTS) do
    for i, dtype in ipairs(DTYPES) do
      for j, pairing in ipairs(PAIRINGS) do
        local plan = merge(variant.plan or {}, { pairing = pairing })
        local case = plain({ 2, 6, 6, (i + j) % 2 == 1 and 128 or 64 }, dtype, plan)
        add(merge(case, variant, { plan = case.plan }))
      end
    end
  end
end

---@param on_gpu boolean a GPU gets larger ones
---@return ropelab.RopeCase[]
local function fixed(on_gpu)
  local all = {}
  ---@param case table
  local function add(case)
    all[#all + 1] = cases.read("fixed case", case)
  end
  add_small(add)
  add_long(add, on_gpu)
  add_variants(add)
  return all
end

return fixed
