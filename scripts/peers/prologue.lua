-- Races ropelab's prologue against other libraries: python -m ropelab prologue.lua -- --help
local Race = require "race"
local rl = require "ropelab"

local QWEN3 = { batch = 1, seq = 8192, heads = 32, kv_heads = 8, head_dim = 128, dtype = "bf16" }
local SERVED = { memory = "qkv", inplace = true, positions = "ids" }
-- FlashInfer takes its scales as numbers, and one for both K and V.
local FP8 = { cache = "nhd", cache_dtype = "f8e4m3", q_dtype = "f8e4m3", scales = "number" }
local LATENT = { heads = 128, kv_heads = 1, head_dim = 576, rotary = 64 / 576, trailing = true }
local MLA = { seq = 2048, pairing = "interleaved", cache = "mla", positions = "ids" }
local WAN = { seq = 32760, heads = 40, kv_heads = 40, over = "token", tensors = "qk" }
local ON_GRID =
  { pairing = "interleaved", sections = 3, section_freqs = "restart", positions = "grid" }

local ROWS = {}
for _, job in ipairs { { "norm_", {} }, { "all_", FP8 } } do
  for _, tokens in ipairs { 1, 32, 256, 8192 } do
    local decoding = tokens < QWEN3.seq and { batch = tokens, seq = 1, past = 4096 } or {}
    ROWS[#ROWS + 1] = { job[1] .. tokens, SERVED, job[2], decoding }
  end
end
ROWS[#ROWS + 1] = { "mla", FP8, LATENT, MLA, { norm = "none" } }
ROWS[#ROWS + 1] = { "mla_norm", FP8, LATENT, MLA, { normed = "k", norm_dim = 512 } }
ROWS[#ROWS + 1] = { "wan", WAN, ON_GRID }
ROWS[#ROWS + 1] = { "backward", { tensors = "qk", direction = "backward" } }

---@param p table a problem
---@return string
local function show_shape(p)
  local heads = ("%d+%d"):format(p.heads, p.kv_heads)
    .. (p.cache == "nhd" and "+" .. p.kv_heads or "")
  local norm = p.norm == "none" and "" or p.over == "token" and "token's norm, " or "norm, "
  return ("%dx(%s)x%d %s: %sRoPE"):format(p.batch * p.seq, heads, p.head_dim, p.dtype, norm)
    .. (p.cache and ", FP8, cache" or p.inplace and ", in place" or "")
    .. (p.direction and ", " .. p.direction or "")
end

local race = Race.new {
  script = "prologue.lua",
  summary = "Times ropelab's prologue beside other libraries.",
  base = QWEN3,
  rows = ROWS,
  peers = { "eager", "compile", "flashinfer" },
}
race:parse(arg)

local ours = { "fused" }
local case = rl.prologue_case { impls = race:register("prologue", ours) }
race:finish("peers of the prologue", case, ours, show_shape)
