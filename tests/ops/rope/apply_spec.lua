local cases = require "support.rope_cases"
local devices = require "support.devices"
local rl = require "ropelab"

local DTYPES, PAIRINGS, DIRECTIONS = cases.DTYPES, cases.PAIRINGS, cases.DIRECTIONS
local BOTH_SIZES, EITHER = { "f32", "bf16" }, { false, true }

local function specify(device, impl)
  local fixed = { device = device, impl = impl }

  local function randn(shape, dtype)
    return rl.randn(shape, { dtype = dtype, device = device, seed = 11 })
  end

  local function assert_right(rope, x, y, backward)
    assert.rope_matches(rope, x, y, { arithmetic = cases.ARITHMETIC[impl], backward = backward })
  end

  it("is right in each dtype, layout, pairing and direction, in place or not", function()
    local shapes = { layout = cases.LAYOUTS, pairing = PAIRINGS, rotary_dim = { 32, 16 } }
    local plans = cases.plans({ head_dim = 32 }, shapes)
    local axes = { rope = plans, dtype = DTYPES, inplace = EITHER }
    cases.verify_all(fixed, axes)
  end)

  it("is right at awkward head sizes and slices", function()
    local slices = {
      { 2, 2 },
      { 33, 32 },
      { 80, 20 },
      { 96, 96 },
      { 128, 96 },
      { 256, 64 },
      { 2050, 2050 },
      { 192, 64, 128 },
      { 56, 16, 8 },
      { 13, 6, 3 },
    }
    for _, slice in ipairs(slices) do
      local options = { head_dim = slice[1], rotary_dim = slice[2], rotary_offset = slice[3] }
      local plans = cases.plans(options, { pairing = PAIRINGS })
      cases.verify_all(fixed, { rope = plans, dtype = BOTH_SIZES, h = { 3 }, inplace = EITHER })
    end
  end)

  for _, memory in ipairs(cases.MEMORY_NAMES) do
    it(("is right on %s memory: input, output, both and in place"):format(memory), function()
      local plans = cases.plans({ head_dim = 40, rotary_dim = 16 }, { pairing = PAIRINGS })
      local sides = {
        { x = memory },
        { y = memory },
        { x = memory, y = memory },
        { x = memory, inplace = true },
      }
      for _, case in ipairs(sides) do
        case.device, case.impl, case.h, case.offset = device, impl, 8, 3
        cases.verify_all(case, { rope = plans, dtype = BOTH_SIZES })
      end
    end)
  end

  it("is right with heads and channels swapped, for any layout and count of heads", function()
    local plans = cases.plans({ head_dim = 32 }, { layout = cases.LAYOUTS })
    local axes = { rope = plans, dtype = { "f16" }, h = { 1, 4, 6, 12 }, x = { "swapped" } }
    axes.y = { "dense", "swapped_seq_first" }
    cases.verify_all(fixed, axes)
  end)

  it("is right with one sequence, one token or one head", function()
    local plans = cases.plans({ head_dim = 16 }, { layout = cases.LAYOUTS })
    local axes = { rope = plans, dtype = { "f16" }, b = { 1, 3 }, s = { 1, 5 }, h = { 1, 2 } }
    axes.offset = { 9 }
    cases.verify_all(fixed, axes)
  end)

  it("is right where the work spans many threads", function()
    local plans = cases.plans({ head_dim = 64, rotary_dim = 48 }, { layout = cases.LAYOUTS })
    cases.verify_all(fixed, { rope = plans, dtype = { "bf16" }, s = { 101 }, h = { 5 } })
  end)

  it("is right at any offset", function()
    local offsets = { 1, 4095, 2 ^ 20, 2 ^ 24, 2 ^ 31 - 2, 2 ^ 32 - 2, 2 ^ 40, 2 ^ 53, -1, -2 ^ 33 }
    local plans = { rl.rope { head_dim = 32, base = 500000 } }
    cases.verify_all(fixed, { rope = plans, dtype = BOTH_SIZES, offset = offsets })
  end)

  it("is right with 65,536 or more along batch, sequence or heads", function()
    for _, axis in ipairs { "b", "s", "h" } do
      local case = { device = device, impl = impl, dtype = "f16", b = 1, s = 1, h = 1, offset = 1 }
      case.rope, case[axis] = rl.rope { head_dim = 2 }, 65537
      cases.verify(case)
    end
  end)

  it("is right with freqs whose halves differ", function()
    local options = { head_dim = 48, rotary_dim = 32, freqs = randn { 9, 1, 1, 32 } * 4 }
    local plans = cases.plans(options, { pairing = PAIRINGS, layout = { "bshd", "sbhd" } })
    local axes = { rope = plans, dtype = DTYPES, offset = { 6 } }
    axes.x = { "dense", "swapped" }
    cases.verify_all(fixed, axes)
  end)

  it("is right with freqs of any size", function()
    for _, scale in ipairs { 0, 1e-30, 1e3, 1e6, 1e7, 1e12, 1e37 } do
      local plans = { rl.rope { head_dim = 32, freqs = randn { 3, 32 } * scale } }
      cases.verify_all(fixed, { rope = plans, dtype = BOTH_SIZES })
    end
  end)

  it("is right with freqs that are strided, unaligned or 16-bit", function()
    local tables = {
      randn({ 16, 3 }):transpose(1, 2),
      randn({ 3, 19 }):narrow(2, 2, 16),
      randn({ 1, 16 }):expand { 3, 16 },
      randn({ 3, 16 }, "bf16"),
    }
    local plans = cases.plans({ head_dim = 16 }, { freqs = tables, pairing = PAIRINGS })
    cases.verify_all(fixed, { rope = plans, dtype = { "bf16" } })
  end)

  it("has a backward that is the transpose of its forward", function()
    for _, pairing in ipairs(PAIRINGS) do
      local rope = rl.rope { head_dim = 8, pairing = pairing, freqs = randn { 5, 8 } }
      local x, g = randn { 2, 5, 3, 8 }, rl.rand({ 2, 5, 3, 8 }, { device = device, seed = 2 })
      local left = (rope:forward(x, { impl = impl }) * g):sum()
      assert.near(left, (x * rope:backward(g, { impl = impl })):sum(), 1e-4)
    end
  end)

  it("reads a gradient of ones whose strides are all 0", function()
    local ones = rl.full({}, 1, { device = device }):expand { 2, 3, 4, 8 }
    local rope = rl.rope { head_dim = 8 }
    local dx = rope:backward(ones, { impl = impl })
    assert_right(rope, ones, dx, true)
    assert.near(math.cos(2) + math.sin(2), dx:get(2, 3, 4, 1), 1e-6)
    assert.near(math.cos(2) - math.sin(2), dx:get(2, 3, 4, 5), 1e-6)
  end)

  it("reads an input that is broadcast along any one dimension", function()
    local rope = rl.rope { head_dim = 24, rotary_dim = 16 }
    for dim = 1, 4 do
      local x = randn({ 2, 3, 4, 24 }, "f16"):narrow(dim, 1, 1):expand { 2, 3, 4, 24 }
      assert_right(rope, x, rope:forward(x, { impl = impl }))
    end
  end)

  it("passes channels through unchanged, even NaN, infinity and -0", function()
    local rope, x = rl.rope { head_dim = 80, rotary_dim = 32 }, randn({ 2, 5, 9, 80 }, "bf16")
    x = x:narrow(3, 4, 3):set(1, 1, 1, 33, 0 / 0):set(1, 2, 1, 80, 1 / 0)
    x:set(2, 5, 3, 40, -1 / math.huge)
    for _, direction in ipairs(DIRECTIONS) do
      local y = rl.full(x.shape, 0 / 0, { dtype = "bf16", device = device })
      rope[direction](rope, x, { out = y, impl = impl })
      cases.assert_equal(y:narrow(4, 33, 48), x:narrow(4, 33, 48))
      assert.equal(-math.huge, 1 / y:get(2, 5, 3, 40))
      assert.is_true(y:narrow(4, 1, 32):abs():max() < 10)
    end
  end)

  it("rotates q and k in one call", function()
    local rope = rl.rope { head_dim = 32, rotary_dim = 16 }
    for _, heads in ipairs { { 8, 2 }, { 3, 1 }, { 1, 5 } } do
      local q, k = randn({ 2, 3, heads[1], 32 }, "bf16"), randn({ 2, 3, heads[2], 32 }, "bf16") * 2
      assert_right(rope, { q, k }, { rope:forward({ q, k }, { impl = impl }) })
    end
  end)

  it("rotates slices of two buffers in place, and leaves the rest", function()
    local rope = rl.rope { head_dim = 64, pairing = "interleaved" }
    local buffers = { randn({ 1, 8, 16, 192 }, "bf16"), randn({ 1, 8, 2, 576 }, "bf16") }
    local before = { buffers[1]:clone(), buffers[2]:clone() }
    local function slices(of)
      return { of[1]:narrow(4, 129, 64), of[2]:narrow(4, 513, 64) }
    end
    rope:forward(slices(buffers), { inplace = true, impl = impl })
    assert_right(rope, slices(before), slices(buffers))
    cases.assert_equal(buffers[1]:narrow(4, 1, 128), before[1]:narrow(4, 1, 128))
    cases.assert_equal(buffers[2]:narrow(4, 1, 512), before[2]:narrow(4, 1, 512))
  end)

  it("takes disjoint views of one buffer as input and output", function()
    local rope, qkv = rl.rope { head_dim = 16 }, randn { 2, 3, 3, 4, 16 }
    local x, y = qkv:select(3, 1), qkv:select(3, 2)
    assert.equal(y, rope:forward(x, { out = y, impl = impl }))
    assert_right(rope, x, y)
  end)

  it("gives empty outputs for empty inputs", function()
    local rope = rl.rope { head_dim = 8 }
    for _, shape in ipairs { { 0, 3, 2, 8 }, { 2, 0, 2, 8 }, { 2, 3, 0, 8 } } do
      assert.same(shape, rope:forward(randn(shape), { impl = impl }).shape)
    end
    local full, none = randn { 2, 3, 2, 8 }, randn { 2, 3, 0, 8 }
    for _, inputs in ipairs { { full, none }, { none, full } } do
      assert_right(rope, inputs, { rope:forward(inputs, { impl = impl }) })
    end
    rl.sync()
  end)

  it("keeps f32 within 1e-6 of the reference at positions up to 2^24", function()
    local x = rl.rand({ 1, 64, 2, 128 }, { low = -1, device = device, seed = 5 })
    for _, rope in ipairs(cases.plans({ head_dim = 128 }, { base = { 10000, 1e6 } })) do
      for _, offset in ipairs { 0, 4096, 131072, 2 ^ 20, 12345678, 2 ^ 24 - 63 } do
        local y = rope:forward(x, { impl = impl, offset = offset })
        assert.rope_matches(rope, x, y, { offset = offset, atol = 1e-6 })
      end
    end
  end)
end

for device, title in devices.each "RoPE" do
  describe(title, function()
    for _, impl in ipairs(cases.IMPLS) do
      describe(impl, function()
        specify(device, impl)
      end)
    end

    it("gives a new, dense output like its input, or the input itself when in place", function()
      local rope = rl.rope { head_dim = 8 }
      local x = rl.randn({ 3, 2, 4, 8 }, { dtype = "f16", device = device }):transpose(1, 2)
      local y = rope:forward(x)
      assert.same({ x.shape, "f16", x.device }, { y.shape, y.dtype, y.device })
      assert.is_true(y:is_contiguous())
      assert.equal(x, rope:forward(x, { inplace = true }))
    end)
  end)
end
