-- Diffusion transformers, by _class_name without any "Transformer2DModel" or "Transformer3DModel".
-- They follow diffusers 0.43. spatial.lua describes the fields.
local Reader = require "ropelab.ops.rope.model.reader"
local matrices = require "ropelab.ops.rope.model.matrices"
local merge = require("ropelab.base.tables").merge

---@type table<string, table>
local diffusion = {}

---@param listed string words NAME=HEADSxSIZE, with the family's default sizes
---@param facts table
---@param defaults? table
local function add(listed, facts, defaults)
  for name, heads, size in listed:gmatch "([%w_]+)=(%d+)x(%d+)" do
    local sizes = { num_attention_heads = tonumber(heads) }
    sizes[facts.by_width and "hidden_size" or "head_dim"] = size * (facts.by_width and heads or 1)
    diffusion[name] = merge({ pairing = "interleaved" }, facts)
    diffusion[name].defaults = merge(sizes, defaults or {})
  end
end

---@param channels integer[]
---@param base? number
---@return table
local function axes(channels, base)
  return { axes_dims = channels, rope_theta = base }
end

---@param ... number of the head, for each axis
---@return fun(head_dim: integer): number[]
local function shares(...)
  local fractions = { ... }
  return function(head_dim)
    local channels = {}
    for i, share in ipairs(fractions) do
      channels[i] = math.floor(head_dim * share + 1e-9)
    end
    return channels
  end
end

---@param head_dim integer
---@return integer[] # even thirds for y and x, and the rest for t
local function thirds(head_dim)
  local third = 2 * math.floor(head_dim / 6)
  return { head_dim - 2 * third, third, third }
end

local USUAL = { 16, 56, 56 }
local VIDEO = "a grid (t, y, x)"

-- FLUX, and those that place their tokens as it does.
local FLUX = { tokens = "positions (image number, y, x); text comes first, at 0" }
add("Flux=24x128 FluxControlNetModel=24x128 Chroma=24x128", FLUX, axes(USUAL))
add("Bria=24x128 BriaFibo=24x128", merge(FLUX, { settled = { "time_theta" } }), axes(USUAL))
local FLUX2 =
  { tokens = "positions (image number, y, x, 0); text comes first, token j at (0, 0, 0, j)" }
add("Flux2=48x128", FLUX2, axes({ 32, 32, 32, 32 }, 2000))
local IDS = { tokens = "positions: the pipeline's ids of the text, then those of the image" }
add("Flux3=24x128", IDS, axes { 32, 32, 32, 32 })
add("LongCatImage=24x128 OvisImage=24x128", IDS, axes(USUAL))
add("Krea2=48x128", IDS, merge(axes({ 32, 48, 48 }, 1000), { num_key_value_heads = 12 }))
add(
  "HiDreamImage=20x128",
  { tokens = "positions (0, y, x); text follows, at 0" },
  axes { 64, 32, 32 }
)
add("PRX=28x64", { by_width = true, tokens = "a grid (y, x); text is unrotated" }, axes { 32, 32 })

local QWEN = {
  settled = { "use_layer3d_rope" },
  tokens = "positions (image number, y - ceil(Y / 2), x - ceil(X / 2)); text comes first, token j "
    .. "at floor(max(Y, X) / 2) + j on all axes",
}
add("QwenImage=24x128 QwenImageControlNetModel=24x128 NucleusMoEImage=16x128", QWEN, axes(USUAL))
add(
  "QwenImage21=32x128",
  { tokens = "positions (frame, y, x), of text and images in turn" },
  axes(USUAL)
)

local LUMINA = {
  by_width = true,
  tokens = "positions: text token j is at (j, 0, 0), and the image at (the text's length, y, x)",
}
add("Lumina2=24x96", LUMINA, merge(axes { 32, 32, 32 }, { num_key_value_heads = 8 }))
add("ZImage=30x128 ZImageControlNetModel=30x128 BriaFibo2=28x128", {
  by_width = true,
  tokens = "positions (index, y, x): text counts along the first axis, and then the image",
}, axes({ 32, 48, 48 }, 256))

-- Wan, and its descendants.
local WAN = { split = thirds, settled = { "rope_max_seq_len" }, tokens = VIDEO }
add(
  "Wan=40x128 WanVACE=40x128 WanAnimate=40x128 SkyReelsV2=16x128 SanaVideo=20x112 AnyFlow=40x128",
  WAN
)
add("WanModel=16x128 VaceWanModel=16x128 WanAnimate2=40x128", merge(WAN, { by_width = true }))
add(
  "ChronoEdit=40x128",
  merge(
    WAN,
    { tokens = VIDEO .. "; of just two frames, the second is at {rope_temporal_skip_len} - 1" }
  ),
  { rope_temporal_skip_len = 8 }
)
add(
  "Helios=40x128",
  { keys = { axes_dims = { "rope_dim" } }, tokens = "positions (the frame's index, y, x)" },
  axes { 44, 42, 42 }
)

local THEN_TEXT = "; text follows, unrotated"
add(
  "HunyuanVideo=24x128 HunyuanVideo15=16x128 MotifVideo=24x128",
  { tokens = VIDEO .. THEN_TEXT },
  axes(USUAL, 256)
)
add(
  "HunyuanVideoFramepack=24x128",
  { tokens = "positions (the frame's index, y, x)" .. THEN_TEXT },
  axes(USUAL, 256)
)
add(
  "PAN2=32x128",
  { tokens = VIDEO .. "; the step of t is {rope_temporal_scale}" },
  merge(axes(USUAL, 256), { rope_temporal_scale = 2 / 3 })
)
add("HunyuanImage=28x128", { tokens = "a grid (y, x)" .. THEN_TEXT }, axes({ 64, 64 }, 256))
add(
  "JoyImageEdit=24x128 JoyImageEditPlus=24x128",
  { by_width = true, settled = { "rope_type" }, tokens = VIDEO },
  axes(USUAL, 256)
)
add("HunyuanDiT2DModel=16x88 HunyuanDiT2DControlNetModel=16x88", {
  split = shares(1 / 2, 1 / 2),
  tokens = "(x, y): a grid (y, x) with axes = { 2, 1 }, whose start and step follow the crop",
})

local COG = {
  split = shares(1 / 4, 3 / 8, 3 / 8),
  tokens = VIDEO .. " whose prefix is the text; a resized video has another start and step",
}
add("EasyAnimate=48x64", COG)
add(
  "CogVideoX=30x64 ConsisID=30x64",
  merge(COG, {
    settled = { "use_rotary_positional_embeddings" },
    rotates = function(config)
      return config.use_rotary_positional_embeddings
    end,
  })
)
local COGVIEW = { pairing = "half", split = shares(1 / 2, 1 / 2) }
add("GlmImage=64x40", merge(COGVIEW, { tokens = "a grid (y, x) whose prefix is the text" }))
add(
  "CogView4=64x40",
  merge(COGVIEW, {
    tokens = "positions (floor(y A / Y), floor(x B / X)), where A and B are {rope_axes_dim}; "
      .. "text comes first, unrotated",
  }),
  { rope_axes_dim = { 256, 256 } }
)

add("Cosmos=32x128 CosmosControlNetModel=32x128", {
  pairing = "half",
  split = thirds,
  matrix = matrices.cosmos,
  tokens = VIDEO .. "; where the pipeline gives a frame rate, the step of t is 24 / fps",
}, { rope_scale = { 2, 1, 1 } })
add("Allegro=24x96", {
  pairing = "section_half",
  split = shares(1 / 3, 1 / 3, 1 / 3),
  tokens = VIDEO .. ", whose step is 1 over the config's interpolation_scale of each axis",
})
for name, defaults in pairs {
  Kandinsky5 = { hidden_size = 2048, axes_dims = { 16, 24, 24 } },
  Kandinsky6 = { hidden_size = 4096, axes_dims = { 32, 48, 48 } },
} do
  diffusion[name] = {
    pairing = "interleaved",
    head_from_axes = true,
    keys = { hidden_size = { "model_dim" } },
    defaults = defaults,
    tokens = VIDEO .. ", whose step is 1 over the pipeline's scale_factor",
  }
end

local PACKED = "positions (t, y, x), as the pipeline packs its text and frames"
add("MiniMaxH3=56x128 MiniMaxH3Image=56x128", {
  pairing = "half",
  split = function(_, reader)
    local channels = 2 * reader:get("rope_freq_dim", Reader.count)
    return { channels, channels, channels }
  end,
  tokens = PACKED,
}, { rope_freq_dim = 16 })
local M_ROPE = { pairing = "half", axes = 3, order = "interleaved", tokens = PACKED }
local THIRDS = { mrope_section = { 24, 20, 20 }, rope_theta = 5e6 }
add("Ideogram4=18x256", M_ROPE, THIRDS)
add(
  "Cosmos3OmniTransformer=32x128",
  merge(M_ROPE, {
    keys = { mrope_section = { "rope_axes_dim", "mrope_section" } },
    settled = { "unified_3d_mrope_reset_spatial_ids", "unified_3d_mrope_temporal_modality_margin" },
  }),
  merge(THIRDS, { num_key_value_heads = 8 })
)

add("Mochi=24x128", {
  axes = 3,
  learned = "pos_frequencies",
  tokens = VIDEO .. "; y and x are the centres of cells, about 0, in an area of 192 by 192",
})
add("StableAudioDiTModel=24x64", { pairing = "half", split = shares(1 / 2), tokens = "from 0" })

add("LTXVideo=32x64", {
  axes = 3,
  matrix = matrices.ladder(3),
  tokens = "2 (t / 20, y / 2048, x / 2048) - 1: a grid, with t, y and x multiplied by the "
    .. "pipeline's rope_interpolation_scale",
})
local LTX2 = { rope_type = "interleaved", pos_embed_max_pos = 20, audio_pos_embed_max_pos = 20 }
LTX2.base_height, LTX2.base_width = 2048, 2048
add("LTX2Video=32x128", {
  axes = 3,
  matrix = matrices.ladder(3),
  settled = { "rope_double_precision" },
  tokens = "positions 2 (seconds / {pos_embed_max_pos}, y / {base_height}, x / {base_width}) - 1, "
    .. "in pixels, at each token's middle",
}, LTX2)
diffusion["LTX2Video audio"] = merge(diffusion.LTX2Video, {
  axes = 1,
  matrix = matrices.ladder(1),
  keys = {
    head_dim = { "audio_attention_head_dim" },
    num_attention_heads = { "audio_num_attention_heads" },
  },
  defaults = merge(LTX2, { head_dim = 64, num_attention_heads = 32 }),
  tokens = "positions 2 seconds / {audio_pos_embed_max_pos} - 1, at each token's middle",
})

return diffusion
