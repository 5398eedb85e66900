-- Checks the fused kernel, forward and backward, on the 576 cases of Transformer Engine's suite.
-- Each is one case of rl.conform: guarded, on random signed inputs, and not timed.
-- Try: --set source=base, or --set impl=naive, or --set pairing=interleaved
local rl = require "ropelab"

local on_gpu = rl.default_device() ~= "cpu"
if not on_gpu then
  io.stderr:write "No GPU in use: seq and heads are shrunk to suit a CPU.\n"
end

local cases = rl.points {
  defaults = {
    batch = 2,
    heads = on_gpu and 64 or 3,
    pairing = "half",
    source = "freqs",
    impl = "fused",
  },
  grid = {
    dtype = { "f32", "f16", "bf16" },
    seq = on_gpu and { 2048, 4096 } or { 32, 64 },
    head_dim = { 128, 256 },
    rotary = { 0.5, 1.0 },
    margin = { 0, 10 },
    order = { "plain", "swap12", "swap34" }, -- the dimensions that trade places in memory
    layout = { "sbhd", "bshd" },
    gradient = { "broadcast", "dense" },
  },
}

local SWAPS = { plain = { 1, 1 }, swap12 = { 1, 2 }, swap34 = { 3, 4 } }

---@param p ropelab.Params
---@return ropelab.Rope
local function new_plan(p)
  local options = { head_dim = p.head_dim, layout = p.layout, pairing = p.pairing }
  options.rotary_dim = p.head_dim * p.rotary
  if p.source == "freqs" then
    local inv_freq = rl.rope(options):inv_freq():to { device = rl.default_device() }
    local angles = rl.arange(p.seq, { dtype = "f64" }):view { p.seq, 1 } * inv_freq
    options.freqs = rl.cat({ angles, angles }, 2):to { dtype = "f32" }
  else
    assert(p.source == "base", "source must be freqs or base")
  end
  return rl.rope(options)
end

---@param p ropelab.Params
---@return string # the axes as they lie in memory
local function memory_order(p)
  local a, b = unpack((assert(SWAPS[p.order], "order must be plain, swap12 or swap34")))
  local axes = { p.layout:match "^(.)(.)(.)(.)$" }
  axes[a], axes[b] = axes[b], axes[a]
  return table.concat(axes)
end

local start_us, passed = rl.clock_us(), 0
for seed, p in ipairs(cases) do
  assert(p.gradient == "broadcast" or p.gradient == "dense", "gradient must be broadcast or dense")
  local case = { seed = seed, plan = new_plan(p), dtype = p.dtype, heads = { p.heads } }
  case.batch, case.seq = p.batch, p.seq - p.margin
  if p.gradient == "dense" then
    case.x = { { order = memory_order(p) } }
  else -- an input of one value has no order, so the output takes it
    case.x, case.y = { { broadcast = p.layout } }, { { order = memory_order(p) } }
  end
  local verdict = rl.conform(p.impl, { case = case })
  if verdict.ok then
    passed = passed + 1
  else
    print(tostring(verdict))
  end
end

local summary = "%d of %d cases pass, forward and backward, on %s in %.1f s"
print(summary:format(passed, #cases, rl.default_device(), (rl.clock_us() - start_us) / 1e6))
if passed < #cases then
  error(("%d cases failed"):format(#cases - passed), 0)
end
