-- The prologue's part in `ropelab bench`.
local errors = require "ropelab.base.errors"
local merge = require("ropelab.base.tables").merge
local model = require "ropelab.ops.prologue.model"
local prologue_case = require "ropelab.ops.prologue.case"
local rope_bench = require "ropelab.ops.rope.benchmark.model"

local FUSED = prologue_case { impls = { "fused" } }

local QWEN3 = { batch = 1, seq = 8192, heads = 32, kv_heads = 8, head_dim = 128 }
local SERVED = { memory = "qkv", inplace = true, positions = "ids" }
local FP8 = merge(SERVED, { cache = "nhd", cache_dtype = "f8e4m3", q_dtype = "f8e4m3" })
local LATENT = { heads = 128, kv_heads = 1, head_dim = 576, rotary = 64 / 576, trailing = true }
local MLA =
  merge(FP8, LATENT, { seq = 2048, pairing = "interleaved", cache = "mla", memory = "dense" })
local WAN = { seq = 32760, heads = 40, kv_heads = 40, over = "token", tensors = "qk" }
local ON_GRID =
  { pairing = "interleaved", sections = 3, section_freqs = "restart", positions = "grid" }

local small = {}
for _, tokens in ipairs { 1, 32, 256 } do
  small[#small + 1] = { tokens .. "-tok-norm", merge(SERVED, { batch = tokens }) }
  small[#small + 1] = { tokens .. "-tok-all", merge(FP8, { batch = tokens }) }
end

---@type ropelab.BenchGroup[]
local groups = {
  {
    name = "prologue",
    case = FUSED,
    base = QWEN3,
    rows = {
      { "norm-64", merge(SERVED, { head_dim = 64 }) },
      { "norm-128", SERVED, dtypes = { "f32", "f16", "bf16" } },
      { "norm-256", merge(SERVED, { head_dim = 256 }) },
      { "norm-28+4", merge(SERVED, { heads = 28, kv_heads = 4 }) },
      { "norm-72", merge(SERVED, { head_dim = 72 }) },
      { "norm-96", merge(SERVED, { head_dim = 96 }) },
      { "fp8-cache", merge(FP8, { norm = "none" }) },
      { "all-64", merge(FP8, { head_dim = 64 }) },
      { "all-128", FP8 },
      { "all-256", merge(FP8, { head_dim = 256 }) },
      { "mla", merge(MLA, { norm = "none" }) },
      { "mla-norm", merge(MLA, { normed = "k", norm_dim = 512 }) },
      { "wan-norm", merge(WAN, ON_GRID) },
    },
  },
  {
    name = "prologue-small",
    case = FUSED,
    base = merge(QWEN3, { seq = 1, past = 4096 }),
    rows = small,
  },
  {
    name = "prologue-backward",
    case = FUSED,
    base = merge(QWEN3, { tensors = "qk" }),
    directions = { "backward" },
    rows = {
      { "norm-64", { head_dim = 64 } },
      { "norm-128", {} },
      { "norm-256", { head_dim = 256 } },
      { "wan-norm", merge(WAN, ON_GRID) },
    },
  },
}

---A model with no norm has only its RoPE timed.
---@param request ropelab.ModelRequest
---@return ropelab.SweepOptions?
local function bench_model(request)
  local benched = rope_bench.prepare(request)
  local prologue, family = model.prologue_of("bench", benched.read)
  if not prologue then
    errors.tell("No prologue is timed, since %s.", model.why_unknown(benched.read))
  end
  if not (prologue and prologue.norm) then
    return nil
  end
  errors.tell("%s", tostring(prologue):match "[^\n]*")
  local phases = {}
  for name, phase in pairs(benched.workload.phases) do
    local is_cached = phase.inplace and not benched.read.spatial
    local cache = is_cached and (family.is_latent and "mla" or "nhd") or nil
    phases[name] = merge(phase, family.call or {}, { cache = cache })
  end
  local defaults = merge(benched.defaults, { kv_heads = family.is_latent and 1 or nil })
  local case = prologue_case { prologue = prologue }
  return rope_bench.sweep("prologue", merge(benched, { defaults = defaults }), case, phases)
end

return { groups = groups, model = bench_model }
