-- ROPELAB_PROPERTY_CASES and ROPELAB_PROPERTY_SEED set the number of cases and the first seed.
local devices = require "support.devices"
local draw = require "ropelab.ops.prologue.draw"
local draw_rope = require "ropelab.ops.rope.conform.draw"
local literal = require "ropelab.operator.literal"
local merge = require("ropelab.base.tables").merge
local random = require "ropelab.operator.random"
local rl = require "ropelab"
local ropes = require "ropelab.ops.rope.plan"
local scenes = require "ropelab.ops.rope.scene"
local support = require "support"

local COUNT = support.setting("ROPELAB_PROPERTY_CASES", 150, 1)
local FIRST = support.setting("ROPELAB_PROPERTY_SEED", 1, 0)
local LARGE_ELEMENTS = { cuda = 3e6, cpu = 4e4 }
local ARITHMETIC = { fused = "exact", unfused = "dtype" }

local function draw_norm(head_dim)
  return random.chance(0.85)
    and {
      type = random.pick { "rms", "layer" },
      over = random.pick { "head", "head", "token" },
      order = random.pick { "before", "before", "after" },
      eps = random.pick { 1e-6, 1e-5, 0.25 },
      weight_offset = random.maybe(0.3, { 1, -0.5 }),
      dim = random.maybe(0.25, { random.integer(1, head_dim), math.min(8, head_dim) }),
      tensors = random.maybe(0.4, { { "k" }, { "q" }, { "q", "k", "v" } }),
    }
end

local function draw_config(device)
  if device == "cpu" then
    return { threads = random.integer(1, 3) }
  end
  return { block_size = random.maybe(0.4, { 32, 64, 96, 256, 512 }) }
end

local function draw_scene(seed, device)
  local case = draw_rope(seed, LARGE_ELEMENTS[device], seed % 4 == 0 and "axes" or nil)
  return scenes.build(case, device)
end

-- Few drawn plans are like these, and the fastest kernels take no others.
local function draw_model(seed)
  random.start(seed)
  local head_dim = random.pick { 64, 128, 128, 256, 72, 96 }
  local rope = rl.rope {
    head_dim = head_dim,
    rotary_dim = random.maybe(0.15, { head_dim / 2 }),
    pairing = random.pick { "half", "interleaved" },
    layout = random.pick { "bshd", "bshd", "bhsd", "sbhd" },
    amplitude = random.maybe(0.2, { 1.2 }),
  }
  local norm = {
    over = random.maybe(0.15, { "token" }),
    weight_offset = random.maybe(0.3, { 1 }),
    tensors = random.maybe(0.2, { { "k" }, { "q", "k", "v" } }),
  }
  return rl.prologue { rope = rope, norm = random.chance(0.85) and norm }
end

local function as_served(case, is_exact)
  local served = merge(case, {
    bias = false,
    weights = random.pick { "auto", "auto", "none" },
    weight_dtype = "input",
    memory = random.pick { "dense", "qkv" },
    positions = random.pick { "dense", "ids" },
    q_dtype = random.pick { "input", "f8e4m3" },
    cache_dtype = random.pick { "input", "f8e4m3" },
    scales = random.pick { "tensor", "number" },
    past = is_exact and random.maybe(0.2, { 2 ^ 33 }) or nil,
  })
  served.lengths, served.grid_prefix = nil, nil
  return served
end

-- RoPE's cases have more ways to place tokens, and to lay them out, than a prologue's.
local function check_rope_case(seed, device, impl)
  local scene = draw_scene(seed, device)
  local prologue = rl.prologue { rope = scene.rope, norm = draw_norm(scene.rope.head_dim) }
  local config = impl == "fused" and draw_config(device) or nil
  local inputs, gradients, norm = {}, {}, prologue.norm
  local xs, gs = scenes.operands(scene, "x"), scenes.operands(scene, "y")
  scenes.fill(xs, 2, 1)
  scenes.fill(gs, 2, 5)
  for i, x in ipairs(xs) do
    local name = i == 1 and "q" or "k"
    inputs[name], gradients[name] = x, gs[i]
    if norm and table.concat(norm.tensors):find(name) then
      local width = norm.dim or prologue.rope.head_dim
      local like = { device = x.device, dtype = x.dtype, seed = i }
      inputs[name .. "_weight"] = seed % 3 == 0 and rl.randn({ width, 2 }, like):select(2, i)
        or rl.randn({ width }, like)
    end
  end
  local options = merge(scene.call, { impl = impl, config = config })
  local judged = merge(scene.call, { arithmetic = ARITHMETIC[impl] })
  local verdict = prologue:check(inputs, prologue:forward(inputs, options), judged)
  local grads = prologue:backward(inputs, gradients, options)
  if verdict.ok then
    verdict = prologue:check(inputs, grads, merge(judged, { backward = gradients }))
  end
  return verdict, prologue, config
end

local function check_own_case(seed, device, impl)
  local rope = seed % 2 == 0 and draw_scene(seed / 2, device).rope
  local is_drawn = rope and not ropes.tables(rope) and not rope.xpos -- those limit the positions
  local prologue = is_drawn and rl.prologue { rope = rope, norm = draw_norm(rope.head_dim) }
    or draw_model(seed)
  local config = impl == "fused" and draw_config(device) or nil
  local case = draw.case(prologue, 3 * seed + 1, LARGE_ELEMENTS[device])
  if not is_drawn and random.chance(0.7) then
    case = as_served(case, impl == "fused")
  end
  return prologue:conform(impl, { device = device, config = config, case = case }), prologue, config
end

for device, title in devices.each "random prologues" do
  describe(title, function()
    for _, impl in ipairs { "fused", "unfused" } do
      for i, check in ipairs { check_rope_case, check_own_case } do
        local kind = i == 1 and "RoPE's" or "their own"
        local name = "are right in %s on %s cases, for seeds %d to %d"
        it(name:format(impl, kind, FIRST, FIRST + COUNT - 1), function()
          for seed = FIRST, FIRST + COUNT - 1 do
            local verdict, prologue, config = check(seed, device, impl)
            local template = "seed %d, %s\n%s\n%s"
            assert(
              verdict.ok,
              template:format(seed, literal.source(config or {}), prologue, verdict)
            )
          end
        end)
      end
    end

    for _, head_dim in ipairs(device == "cpu" and { 16 } or { 64, 72, 128, 256, 576 }) do
      it("conform at a head size of " .. head_dim, function()
        local prologue = rl.prologue { rope = rl.rope { head_dim = head_dim }, norm = {} }
        assert.conforms(prologue, "fused", { device = device, cases = 30 })
      end)
    end
  end)
end

describe("the prologue's reference for backward", function()
  it("is the derivative of that for forward", function()
    local step, options = 2 ^ -7, { device = "cpu" }
    for seed = 1, 20 do
      random.start(seed)
      local norm = merge(draw_norm(6) or {}, { tensors = { "q" }, eps = 0.25 })
      local prologue =
        rl.prologue { rope = rl.rope { head_dim = 6, rotary_dim = 4, amplitude = 2 }, norm = norm }
      local affine = { norm.dim or 6 }
      local inputs = {
        q = rl.randn({ 1, 3, 2, 6 }, options),
        q_weight = rl.randn(affine, options),
        q_bias = rl.randn(affine, options),
      }
      local g = rl.randn({ 1, 3, 2, 6 }, options)
      for name, gradient in pairs(prologue:reference(inputs, { backward = { q = g } })) do
        local direction = rl.randn(gradient.shape, options)
        local function loss(by)
          return (
            prologue:reference(merge(inputs, { [name] = inputs[name] + direction * by })).q * g
          ):sum()
        end
        assert.near((loss(step) - loss(-step)) / (2 * step), (gradient * direction):sum(), 0.02)
      end
    end
  end)
end)
