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

-- RoPE's own cases have more ways to place tokens, and to lay them out, than a prologue's.
local function check_rope_case(prologue, scene, impl, config)
  local inputs, gradients, norm = {}, {}, prologue.norm
  local xs, gs = scenes.operands(scene, "x"), scenes.operands(scene, "y")
  scenes.fill(xs, 2, 1)
  scenes.fill(gs, 2, 5)
  for i, x in ipairs(xs) do
    local name = i == 1 and "q" or "k"
    inputs[name], gradients[name] = x, gs[i]
    if norm and table.concat(norm.tensors):find(name) then
      local width = norm.dim or prologue.rope.head_dim
      inputs[name .. "_weight"] = rl.randn({ width, 2 }, { device = x.device, seed = i })
        :select(2, i)
    end
  end
  local options = merge(scene.call, { impl = impl, config = config })
  local judged = merge(scene.call, { arithmetic = ARITHMETIC[impl] })
  local verdict = prologue:check(inputs, prologue:forward(inputs, options), judged)
  local grads = prologue:backward(inputs, gradients, options)
  return verdict.ok and prologue:check(inputs, grads, merge(judged, { backward = gradients }))
    or verdict
end

local function run_seed(seed, device)
  local case = draw_rope(seed, LARGE_ELEMENTS[device], seed % 4 == 0 and "axes" or nil)
  local scene = scenes.build(case, device)
  local norm, config = draw_norm(scene.rope.head_dim), draw_config(device)
  local prologue = rl.prologue { rope = scene.rope, norm = norm }
  local is_bare = ropes.tables(scene.rope) or scene.rope.xpos
  for impl in pairs(ARITHMETIC) do
    local own = impl == "fused" and config or nil
    local verdict = check_rope_case(prologue, scene, impl, own)
    if verdict.ok and not is_bare then
      local call = draw.case(prologue, 3 * seed + 1, LARGE_ELEMENTS[device])
      verdict = prologue:conform(impl, { device = device, config = own, case = call })
    end
    assert(
      verdict.ok,
      ("seed %d, %s, %s\n%s\n%s"):format(seed, impl, literal.source(config), prologue, verdict)
    )
  end
end

for device, title in devices.each "random prologues" do
  describe(title, function()
    it(("are right for seeds %d to %d"):format(FIRST, FIRST + COUNT - 1), function()
      for seed = FIRST, FIRST + COUNT - 1 do
        run_seed(seed, device)
      end
    end)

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
