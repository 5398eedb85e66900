-- Checks the fused kernel, forward and backward, on the 576 cases of Transformer Engine's suite.
-- Inputs are random and signed, and the judge is the derived error bound. Nothing is timed.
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
---@param seed integer
---@return table<string, ropelab.Verdict> # by direction
local function check(p, seed)
  local tokens = p.seq - p.margin
  local shape = assert(
    ({
      sbhd = { tokens, p.batch, p.heads, p.head_dim },
      bshd = { p.batch, tokens, p.heads, p.head_dim },
    })[p.layout],
    "layout must be sbhd or bshd"
  )
  local a, b = unpack((assert(SWAPS[p.order], "order must be plain, swap12 or swap34")))
  local stored = { unpack(shape) }
  stored[a], stored[b] = stored[b], stored[a]
  local gradient_shapes = { broadcast = { 1, 1, 1, 1 }, dense = shape }
  local gradient_shape = assert(gradient_shapes[p.gradient], "gradient must be broadcast or dense")

  local x = rl.rand(stored, { dtype = p.dtype, low = -1, high = 1, seed = 2 * seed })
  local dy = rl.rand(gradient_shape, { dtype = p.dtype, low = -1, high = 1, seed = 2 * seed + 1 })
  local inputs = { forward = x:transpose(a, b), backward = dy:expand(shape) }
  local rope, out, verdicts = new_plan(p), rl.empty(shape, { dtype = p.dtype }), {}
  for direction, input in pairs(inputs) do
    out:fill(0 / 0) -- so that an element left unwritten cannot pass
    rope[direction](rope, input, { out = out, impl = p.impl })
    verdicts[direction] = rope:check(input, out, {
      backward = direction == "backward",
      arithmetic = p.impl == "unfused" and "dtype" or "exact",
    })
  end
  for _, tensor in ipairs { x, dy, out, inputs.forward, inputs.backward } do
    tensor:free()
  end
  return verdicts
end

local start_us, passed = rl.clock_us(), 0
for seed, p in ipairs(cases) do
  local verdicts = check(p, seed)
  if verdicts.forward.ok and verdicts.backward.ok then
    passed = passed + 1
  else
    local names = {}
    for name, value in pairs(p) do
      names[#names + 1] = ("%s=%s"):format(name, value)
    end
    table.sort(names)
    print(table.concat(names, " "))
    print(("  forward: %s\n  backward: %s"):format(verdicts.forward, verdicts.backward))
  end
end

local summary = "%d of %d cases pass, forward and backward, on %s in %.1f s"
print(summary:format(passed, #cases, rl.default_device(), (rl.clock_us() - start_us) / 1e6))
if passed < #cases then
  error(("%d cases failed"):format(#cases - passed), 0)
end
