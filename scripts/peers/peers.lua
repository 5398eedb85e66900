-- Races ropelab against other RoPE kernels: python -m ropelab peers.lua -- --help
local Race = require "race"
local rl = require "ropelab"

-- stylua: ignore
local PEERS = {
  "eager", "compile", "liger", "liger_strided", "triton", "flashinfer", "flash_attn",
  "transformer_engine",
}

local LARGE = { seq = 4096, batch = 16, heads = 32, head_dim = 128, rotary = 1, dtype = "bf16" }
local SERVED = { seq = 8192, batch = 1, kv_heads = 8, inplace = true }
local ROWS = {
  { "f32", { dtype = "f32" } },
  { "bf16" },
  { "f32_half", { dtype = "f32", rotary = 0.5 } },
  { "bf16_half", { rotary = 0.5 } },
  { "dim_512", { dtype = "f32", head_dim = 512 } },
  { "heads_8", { dtype = "f32", heads = 8 } },
  { "one_head", { seq = 65536, batch = 8, heads = 1, head_dim = 64 } },
  { "grouped", SERVED },
  { "partial_80", SERVED, { kv_heads = 32, head_dim = 80, rotary = 32 / 80 } },
  { "partial_256", SERVED, { heads = 16, kv_heads = 16, head_dim = 256, rotary = 64 / 256 } },
}
for _, tokens in ipairs { 1, 32, 256, 512, 2048 } do
  ROWS[#ROWS + 1] =
    { "tokens_" .. tokens, SERVED, { seq = tokens, positions = "ids", past = 4096 } }
end

---@param p table a problem
---@return string
local function show_shape(p)
  local heads = p.kv_heads and ("(%d+%d)"):format(p.heads, p.kv_heads) or p.heads
  return ("%dx%dx%sx%d %s"):format(p.seq, p.batch, heads, p.head_dim, p.dtype)
    .. (p.rotary < 1 and (", %.0f rotated"):format(p.rotary * p.head_dim) or "")
    .. (p.inplace and ", in place" or "")
    .. (p.positions and ", ids" or "")
end

local race = Race.new {
  script = "peers.lua",
  summary = "Times ropelab beside other RoPE kernels.",
  base = LARGE,
  rows = ROWS,
  peers = PEERS,
}
local parser = race.parser
parser:flag("--backward", "time the backward pass")
parser:flag("--other-build", "time the library of the folder in ROPELAB_HOME, in place of fused")
local options = race:parse(arg)

local direction = options.backward and "backward" or "forward"
for _, problem in pairs(race.problems) do
  problem.direction = direction
end

local ours = { options.other_build and "ropelab" or "fused", "overlap" }
local impls = race:register("rope", options.other_build and ours or { "fused" })
local case = rl.rope_case { impls = impls, overlap = not options.other_build }
race:finish("peers, " .. direction, case, ours, show_shape)
