-- Vision towers and vision models, by model_type without any "_vision" and what follows it.
-- They follow transformers 5.27. spatial.lua describes the fields.
local Reader = require "ropelab.ops.rope.model.reader"
local matrices = require "ropelab.ops.rope.model.matrices"
local merge = require("ropelab.base.tables").merge

---@type table<string, table>
local towers = {}

---@param head_dim integer
---@return number[]
local function halves(head_dim)
  return { head_dim / 2, head_dim / 2 }
end

---@param listed string words NAME=WIDTH/HEADS, with the family's default sizes
---@param facts table
local function add(listed, facts)
  for name, width, heads in listed:gmatch "(%S+)=(%d+)/(%d+)" do
    local sizes = { hidden_size = tonumber(width), num_attention_heads = tonumber(heads) }
    towers[name] = merge({ split = not facts.axes and halves or nil }, facts)
    towers[name].defaults = merge(sizes, facts.defaults or {})
  end
end

local IN_BLOCKS = "positions (y, x), not a grid: tokens come in square blocks of "
  .. "{spatial_merge_size} a side, row by row, and each frame repeats them"
local MERGED = { tokens = IN_BLOCKS, defaults = { spatial_merge_size = 2 } }
add(
  [[cohere_compass=1152/16 ernie4_5_moe_vl=1280/16 ernie4_5_vl_moe=1280/16 glm4v=1536/12
  glm4v_moe=1536/12 glm5_next=1024/16 glm_ocr=1024/16 qwen3_5=1152/16 qwen3_5_moe=1152/16
  qwen3_omni_moe=1152/16 qwen3_vl=1152/16 qwen3_vl_moe=1152/16 qwen4=1152/16 qwen4_exp=1152/16
  qwen4_moe=1152/16 video_llama_3=768/12 dots3_note=1536/24 llava_onevision1_5=1024/16]],
  MERGED
)
add(
  "lfm3_vl=1024/16",
  merge(
    MERGED,
    { defaults = { spatial_merge_size = 2, rope_theta = 1e6, num_key_value_heads = 8 } }
  )
)
-- Its hidden_size is that of the language model.
add("qwen2_vl=1280/16", merge(MERGED, { keys = { hidden_size = { "embed_dim" } } }))
add(
  "exaone4_5=3584/16 ovis2_5=1152/16 qwen2_5_omni=3584/16 qwen2_5_vl=3584/16",
  merge(MERGED, { tokens = IN_BLOCKS .. "; the blocks are then sorted into windows" })
)
towers.exaone4_5.defaults.num_key_value_heads = 8
add("paddleocr_vl=1152/16", { tokens = "a grid (y, x)" })
add("step3p5=1536/16 step3p7=1536/16", {
  tokens = "(x, y): a grid (y, x) with axes = { 2, 1 }; transformers 5.17 has y first",
})
add("inkling2=1024/16", { pairing = "interleaved", tokens = "positions (x + 1, y + 1)" })
add("mlcd=1664/16", {
  tokens = "a grid (y, x) with prefix = 1; the class token's angles are learned",
})
add(
  "muse_glimmer=1536/16 muse_spark=1536/16",
  { tokens = "positions (x + 1, y + 1), sorted into windows" }
)
add("minimax_m3_vl=1280/16", {
  split = function(head_dim)
    local third = 2 * math.floor(head_dim / 6)
    return { third, third, third }
  end,
  defaults = MERGED.defaults,
  tokens = "positions (t, y, x), not a grid: tokens come in blocks of {spatial_merge_size} a side",
  settled = { "rope_mode" },
  caveat = "three axes, as in transformers 5.27; 5.17 has two",
})

local PIXTRAL = { axes = 2, matrix = matrices.pixtral, stands_alone = true }
PIXTRAL.tokens = "a grid (y, x) for each image"
add("pixtral=1024/16", PIXTRAL)
add("pixtral_params=1024/16", merge(PIXTRAL, { pairing = "interleaved" }))

local MOONVIT =
  { axes = 2, matrix = matrices.moonvit, tokens = "a grid (y, x), which each frame repeats" }
add("moonvit=1152/16", merge(MOONVIT, { pairing = "interleaved", stands_alone = true }))
add(
  "kimi_k25=1152/16",
  merge(MOONVIT, { caveat = "transformers' code; the model's own has interleaved pairing" })
)

add("llama4=768/16", {
  pairing = "interleaved",
  tokens = "(x + 1, y + 1): a grid (y, x) with axes = { 2, 1 } and start = { 1, 1 }; "
    .. "the class token is last, unrotated",
})
add("gemma4=768/12", {
  pairing = "section_half",
  defaults = { head_dim = 64, rope_theta = 100 },
  tokens = "positions (x, y); padding is rotated, at (-1, -1)",
})

local DINO = {
  stands_alone = true,
  tokens = "a grid (y, x) of Y by X, with start = 2 pi (1 / Y - 1) and step = 4 pi / Y, and "
    .. "likewise for X; its prefix is the class token and {num_register_tokens} registers",
}
add("dinov3_vit=384/6", merge(DINO, { defaults = { rope_theta = 100, num_register_tokens = 0 } }))
add(
  "eomt_dinov3=1024/16",
  merge(DINO, { defaults = { rope_theta = 100, num_register_tokens = 4 } })
)
add("sapiens2=1024/16", merge(DINO, { defaults = { rope_theta = 100, num_register_tokens = 8 } }))

local MEMORY = {
  stands_alone = true,
  pairing = "interleaved",
  defaults = { memory_attention_downsample_rate = 1 },
  keys = {
    hidden_size = { "memory_attention_hidden_size" },
    num_attention_heads = { "memory_attention_num_attention_heads" },
    rope_theta = { "rope_theta", "memory_attention_rope_theta" },
  },
  width = function(reader)
    local rate = reader:get("memory_attention_downsample_rate", Reader.count)
    return math.floor(reader:need "hidden_size" / (rate * reader:need "num_attention_heads"))
  end,
  settled = { "memory_attention_rope_dropout", "memory_attention_rope_feat_sizes" },
  tokens = "(x, y) in memory attention: Q is a grid (y, x) with axes = { 2, 1 }; K is a grid "
    .. "(frame, y, x) with axes = { 3, 2 }, and then unrotated pointers",
}
add("sam2_video=256/1 sam3_tracker_video=256/1", MEMORY)
add(
  "edgetam_video=256/1",
  merge(MEMORY, {
    settled = { "memory_attention_rope_k_sizes", unpack(MEMORY.settled) },
    tokens = "(x, y) in memory attention: Q is a grid (y, x) with axes = { 2, 1 }; in K each frame "
      .. "has unrotated tokens and then a smaller grid, and unrotated pointers come last",
  })
)
add("sam3_vit_model=1024/16", {
  stands_alone = true,
  pairing = "interleaved",
  defaults = { window_size = 24 },
  tokens = "(x, y): a grid (y, x) with axes = { 2, 1 } for each window; in global layers the "
    .. "step is {window_size} / X",
})

return towers
