-- How the specs of this release are fitted to the present build. adapt.lua describes the fields.
local PRIVATE = "it tests a private module"

local moved = {
  ["ropelab.cli.columns"] = "ropelab.report.columns",
  ["ropelab.cli.paths"] = "ropelab.base.paths",
  ["ropelab.tensor.create"] = "ropelab", -- for `full`
}
for name in ("device json memory native number params settings tables validate"):gmatch "%S+" do
  moved["ropelab." .. name] = "ropelab.base." .. name
end

-- stylua: ignore
return {
  moved = moved,
  borrowed = { "ropelab.bench.groups", "ropelab.conform.arrange" },
  studies = {
    cpu_limit = { "--device", "cpu", "--set", "seq=8", "--set", "batch=1", "--set", "dtype=bf16" },
    packed_lengths = { "--set", "tokens=64", "--set", "heads=1", "--set", "sequences=4" },
  },
  left_out = {
    { "c/programs_spec.lua", why = "it starts the C tests; `check` builds the public ones" },
    { "cli/next_guard_spec.lua", why = "it tests a private guard against an older LuaJIT" },
    { "fuzz/readers_spec.lua", why = PRIVATE },
    { "guarded_spec.lua", why = PRIVATE },
    { "json_spec.lua", why = PRIVATE },
    { "kernel/ranges_spec.lua", why = PRIVATE },
    { "peers/pytorch_spec.lua", example = "has peers that are wrong, absent or broken marked so",
      why = PRIVATE },
    { "peers/pytorch_spec.lua", text = '"copy", ', why = "the copy's time is now in copy_ratio" },
    { "repl/complete_spec.lua", why = PRIVATE },
    { "rope/property_spec.lua", why = PRIVATE },
    { "sweep/lengths_spec.lua", why = PRIVATE },
    { "timing/engine_spec.lua", why = PRIVATE },
    { "timing/paired_spec.lua", why = PRIVATE },
    { "timing/replay_spec.lua", why = PRIVATE },
    { "timing/review_spec.lua", why = PRIVATE },
    { "timing/stats_spec.lua", why = PRIVATE },

    { "conform/conform_spec.lua", line = '"ropelab.conform.case"', why = PRIVATE },
    { "conform/conform_spec.lua", why = PRIVATE,
      example = "prints any random case as Lua that reads back" },
    { "cli/script_spec.lua", text = "validate.lua", why = "a private module has moved" },
    { "model/config_spec.lua", example = "follow each family's spelling", why = PRIVATE },
    { "model/config_spec.lua", line = '"ropelab.model"', why = PRIVATE },
    { "rope/register_spec.lua", line = '"ropelab.rope.impls"', why = PRIVATE },
    { "rope/register_spec.lua", line = "impls.arithmetic", why = PRIVATE },
    { "rope/register_spec.lua", line = "impls.unsupported", why = PRIVATE },
    { "testing/assertions_spec.lua", line = '"ropelab.rope.plan"', why = PRIVATE },
    { "testing/assertions_spec.lua", why = PRIVATE,
      example = "keep the verdict when explaining runs out of memory" },

    { "conform/conform_spec.lua", text = ', cause = "unknown"', why = "it is now named" },
    { "explain/causes_spec.lua", line = "faulty(x, twice)", why = "two faults are now named" },
    { "files/npy_spec.lua", text = '"|b1", ', why = "bool now loads" },
    { "files/safetensors_spec.lua", line = "has dtype BOOL", why = "bool now loads" },
    { "files/safetensors_spec.lua", why = "bool now loads",
      example = "gives its usable tensors in a plain table, and a warning that names the rest" },
    { "model/config_spec.lua", line = '"ernie4_5_vl_moe"', why = "a plan now expresses it" },
    { "rope/bad_positions_spec.lua", line = "a list of three", why = "two sections now work" },
    { "rope/bad_positions_spec.lua", line = "{ 0, 1.5, 2 }", why = "fractions now work" },
  },
}
