-- The rows of `ropelab bench`, at their sizes on a GPU.
local merge = require("ropelab.base.tables").merge
local rope_case = require "ropelab.ops.rope.sweep.case"

local FUSED = rope_case { impls = { "fused" } }
local BOTH_WAYS = { "forward", "backward" }
local F32, F32_BF16, ALL = { "f32" }, { "f32", "bf16" }, { "f32", "f16", "bf16" }
local LARGE = { seq = 4096, batch = 16, heads = 32, head_dim = 128 }
local ONE_HEAD = { seq = 65536, batch = 8, heads = 1, head_dim = 64 }
local PREFILL = { seq = 8192, batch = 1, inplace = true }
local WAN = { seq = 32760, heads = 40, sections = 3, pairing = "interleaved" }
local FLUX =
  { batch = 8, seq = 4608, heads = 24, sections = { 8, 28, 28 }, pairing = "interleaved" }
local TOWER = { batch = 4, seq = 4096, heads = 16, sections = 2 }

---@type ropelab.BenchGroup[]
return {
  {
    name = "shapes",
    case = FUSED,
    base = LARGE,
    directions = BOTH_WAYS,
    rows = {
      { "default", {}, dtypes = F32_BF16 },
      { "half-rotated", { rotary = 0.5 }, dtypes = F32_BF16 },
      { "dim-512", { head_dim = 512 }, dtypes = F32 },
      { "heads-8", { heads = 8 }, dtypes = F32 },
      { "one-head", ONE_HEAD },
      { "32+8x128", merge(PREFILL, { kv_heads = 8 }) },
      { "32+32x80-rot32", merge(PREFILL, { kv_heads = 32, head_dim = 80, rotary = 32 / 80 }) },
      {
        "16+16x256-rot64",
        merge(PREFILL, { heads = 16, kv_heads = 16, head_dim = 256, rotary = 64 / 256 }),
      },
    },
  },
  {
    name = "small",
    case = rope_case { impls = { "fused" }, overlap = true },
    base = merge(LARGE, { seq = 1, kv_heads = 8, inplace = true, positions = "ids", past = 4096 }),
    directions = BOTH_WAYS,
    rows = {
      { "1-tok", { batch = 1 } },
      { "32-tok", { batch = 32 } },
      { "256-tok", { batch = 256 } },
      { "512-tok", { batch = 512 } },
      { "2048-tok", { batch = 2048 } },
    },
  },
  {
    name = "study",
    case = FUSED,
    base = merge(LARGE, { layout = "sbhd" }),
    -- A row in f32 alone is under 256 MiB in the other dtypes.
    rows = {
      { "default", {}, dtypes = ALL },
      { "seq-1024", { seq = 1024 }, dtypes = F32 },
      { "seq-2048", { seq = 2048 }, dtypes = ALL },
      { "dim-256", { head_dim = 256 }, dtypes = ALL },
      { "dim-512", { head_dim = 512 }, dtypes = ALL },
      { "half-rotated", { rotary = 0.5 }, dtypes = ALL },
      { "batch-4", { batch = 4 }, dtypes = F32 },
      { "batch-8", { batch = 8 }, dtypes = ALL },
      { "heads-8", { heads = 8 }, dtypes = F32 },
      { "heads-16", { heads = 16 }, dtypes = ALL },
      { "heads-64", { heads = 64 }, dtypes = ALL },
      { "margin-10", { margin = 10 }, dtypes = ALL },
      { "margin-33", { margin = 33 }, dtypes = ALL },
      { "margin-77", { margin = 77 }, dtypes = ALL },
    },
  },
  {
    name = "variants",
    case = FUSED,
    base = merge(LARGE, { seq = 2048, count_table = true }),
    rows = {
      { "one-head", ONE_HEAD },
      { "dim-64", { head_dim = 64 } },
      { "dim-80", { head_dim = 80 } },
      { "dim-96", { head_dim = 96 } },
      { "dim-64-last32", { head_dim = 64, rotary = 32 / 64, trailing = true } },
      { "dim-80-last32", { head_dim = 80, rotary = 32 / 80, trailing = true } },
      { "dim-96-last32", { head_dim = 96, rotary = 32 / 96, trailing = true } },
      { "dim-192-last64", { head_dim = 192, rotary = 64 / 192, trailing = true } },
      { "interleaved", { pairing = "interleaved" } },
      { "freqs", { source = "freqs" } },
      { "pair-tables", { source = "pair_tables" } },
      { "pair-tables-cast", { source = "pair_tables", table_dtype = "input" } },
      { "channel-tables", { source = "channel_tables" } },
      { "channel-tables-cast", { source = "channel_tables", table_dtype = "input" } },
      { "cos_sin", { source = "cos_sin" } },
      { "ids", { positions = "ids" } },
      { "packed-equal", { positions = "packed" } },
      { "packed-skewed", { positions = "packed", lengths = "skewed" } },
      { "mrope-blocks", { positions = "ids", mrope = "blocks" } },
      { "mrope-interleaved", { positions = "ids", mrope = "interleaved" } },
      { "bhsd", { layout = "bhsd" } },
      { "qkv", { kv_heads = 8, memory = "qkv" } },
      { "qkv-in-place", { kv_heads = 8, memory = "qkv", inplace = true } },
    },
  },
  {
    name = "axes",
    case = FUSED,
    base = { batch = 1, head_dim = 128, section_freqs = "restart", positions = "grid" },
    rows = {
      { "wan-grid", WAN },
      { "wan-ids", merge(WAN, { positions = "ids" }) },
      { "flux-grid", FLUX },
      { "flux-fractions", merge(FLUX, { positions = "fractions" }) },
      { "tower-72-grid", merge(TOWER, { head_dim = 72 }) },
      { "tower-72-ids", merge(TOWER, { head_dim = 72, positions = "ids" }) },
      { "tower-80-grid", merge(TOWER, { head_dim = 80 }) },
      { "tower-80-ids", merge(TOWER, { head_dim = 80, positions = "ids" }) },
    },
  },
  {
    name = "swapped",
    case = FUSED,
    base = merge(LARGE, { batch = 2, heads = 64, memory = "swapped" }),
    rows = {
      { "swapped-128", {}, dtypes = ALL },
      { "swapped-256", { head_dim = 256 }, dtypes = F32_BF16 },
      { "swapped-half", { rotary = 0.5 }, dtypes = F32_BF16 },
      { "swapped-sbhd", { layout = "sbhd" } },
      { "swapped-freqs", { source = "freqs", count_table = true } },
    },
  },
  (require "ropelab.ops.rope.benchmark.drawn_group"),
}
