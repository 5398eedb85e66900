-- Six tables, each varying one parameter of a large RoPE, forward, backward and both.
-- Select a part with, for example: --set dtype=bf16 --set direction=forward --set source=base
local rl = require "ropelab"

local on_gpu = rl.default_device() ~= "cpu"

local sizes = {
  seq = { 512, 1024, 2048, 4096 },
  batch = { 2, 4, 8, 16 },
  heads = { 8, 16, 32, 64 },
  defaults = { seq = 4096, batch = 16, heads = 32 },
}
if not on_gpu then
  io.stderr:write "No GPU in use: seq, batch and heads are shrunk to suit a CPU.\n"
  sizes = {
    seq = { 16, 32, 64, 128 },
    batch = { 1, 2, 3, 4 },
    heads = { 1, 2, 4, 8 },
    defaults = { seq = 128, batch = 4, heads = 4 },
  }
end

-- Under `python -m ropelab`, these are columns too, where they import.
local impls = { "unfused", "naive", "fused" }
local folder = debug.getinfo(1, "S").source:match "^@(.*/)" or ""
local register_peer = loadfile(folder .. "../peers/register.lua")
for _, name in ipairs(register_peer and { "pytorch", "triton", "transformer_engine" } or {}) do
  impls[#impls + 1] = assert(register_peer)(name) and name or nil
end

local results = rl.sweep {
  name = "reference study",
  defaults = {
    seq = sizes.defaults.seq,
    batch = sizes.defaults.batch,
    heads = sizes.defaults.heads,
    head_dim = 128,
    rotary = 1.0,
    margin = 0, -- the tensor has seq - margin tokens, while a table keeps seq rows
    layout = "sbhd",
  },
  vary = {
    { "seq", sizes.seq },
    { "head_dim", { 128, 256, 512 } },
    { "rotary", { 0.5, 1.0 } },
    { "batch", sizes.batch },
    { "heads", sizes.heads },
    { "margin", { 0, 10, 33, 77 } },
  },
  grid = {
    { "direction", { "forward", "backward", "both" } },
    { "dtype", { "f32", "bf16" } },
    { "source", { "base", "freqs" } }, -- angles computed in the kernel, or read from a table
  },
  case = rl.rope_case { impls = impls },
  budget_us = on_gpu and 75000 or 15000,
}
results:print()

-- The fused kernel's worst row, for each source of angles. Standard output is left to the results.
local worst, lines = {}, {}
for _, row in ipairs(results.rows) do
  if row.impl == "fused" and row.copy_ratio then
    local p = row.params
    local megabytes = row.gbps * row.median_us * 1e3 / (p.direction == "both" and 4 or 2) / 2 ^ 20
    local size = megabytes > 255.5 and ">= 256 MB" or "< 256 MB"
    local line = ("%-8s %-4s %9s"):format(p.direction, p.dtype, size)
    if not worst[line] then
      worst[line], lines[#lines + 1] = {}, line
    end
    worst[line][p.source] = math.min(worst[line][p.source] or math.huge, row.copy_ratio)
  end
end
io.stderr:write "\nfused, lowest share of the copy's speed, by the tensor's size:\n"
for _, line in ipairs(lines) do
  io.stderr:write("  ", line)
  for _, source in ipairs { "base", "freqs", "cos_sin" } do
    io.stderr:write(
      worst[line][source] and ("  %s %5.1f%%"):format(source, 100 * worst[line][source]) or ""
    )
  end
  io.stderr:write "\n"
end
