-- Each way to place tokens, and each source of angles: the reference is held to the definition, and
-- every implementation to the reference.
local cases = require "support.rope_cases"
local devices = require "support.devices"
local merge = require("ropelab.base.tables").merge
local oracle = require "support.rope_oracle"
local rl = require "ropelab"

local ALL_LAYOUTS = { "bshd", "sbhd", "bhsd", "thd" }

local function specify(device)
  local seed = 0

  local function randn(shape, dtype)
    seed = seed + 1
    return rl.randn(shape, { dtype = dtype, device = device, seed = seed })
  end

  local function integers(values, dtype)
    return rl.tensor(values, { dtype = dtype or "i32", device = device })
  end

  local function randint(shape, high, dtype)
    seed = seed + 1
    return rl.randint(shape, 0, high, { dtype = dtype, device = device, seed = seed })
  end

  local function verify_one(options, call, inputs, atol)
    local rope, context = rl.rope(options), cases.describe { options, call }
    for _, direction in ipairs(cases.DIRECTIONS) do
      local checked = merge(call, { backward = direction == "backward" })
      for i, answer in ipairs { rope:reference(inputs, checked) } do
        local verdict = rl.compare(answer, oracle(inputs[i], options, checked), { atol = atol })
        assert(verdict.ok, ("the reference, %s %s: %s"):format(direction, context, verdict))
      end
      for _, impl in ipairs(cases.IMPLS) do
        local outputs = { rope[direction](rope, inputs, merge(call, { impl = impl })) }
        checked.arithmetic = cases.ARITHMETIC[impl]
        local verdict = rope:check(inputs, outputs, checked)
        assert(verdict.ok, ("%s, %s %s: %s"):format(impl, direction, context, verdict))
      end
    end
  end

  -- Q and K of 2 sequences of 4 tokens, or of 10 packed tokens; 16 of 24 channels rotate.
  local function verify(options, call, extra)
    extra = extra or {}
    local axes = { layout = extra.layouts or cases.LAYOUTS, pairing = cases.PAIRINGS }
    local fixed = merge({ head_dim = 24, rotary_dim = 16, rotary_offset = 4 }, options)
    cases.combine(fixed, axes, function(plan)
      local inputs = {}
      for i, heads in ipairs(extra.heads or { 3, 1 }) do
        local sizes = { b = 2, s = 4, t = 10, h = heads, d = 24 }
        inputs[i] = randn(cases.shape(plan.layout, sizes), extra.dtype)
      end
      verify_one(plan, call, inputs, extra.atol or 1e-12)
    end)
  end

  local function verify_packed(options, call)
    verify(options, call, { layouts = { "thd" } })
  end

  describe("positions", function()
    it("are each row's own, even with as many heads as tokens", function()
      verify({}, { positions = { { 0, 1, 2, 3 }, { 7, 0, 1, 9 } } }, { heads = { 4 } })
    end)

    it("may be shared by the batch, or packed", function()
      verify({}, { positions = integers { 5, 0, 5, 2 } })
      verify({}, { positions = integers { { 5, 0, 5, 2 } } })
      verify_packed({}, { positions = randint({ 10 }, 99) })
    end)

    it("may be strided or broadcast", function()
      verify({}, { positions = randint({ 4, 3, 2 }, 99, "i32"):select(2, 2):transpose(1, 2) })
      verify({}, { positions = randint({ 2, 1 }, 99):expand { 2, 4 } })
    end)

    it("may be negative, or past 2^32", function()
      verify({}, { positions = integers { -1, -7, 0, 3 } })
      local vast = integers({ 2 ^ 32 + 3, 3, -2 ^ 33, 2 ^ 31 }, "i64")
      verify({}, { positions = vast }, { atol = 2e-5 }) -- the oracle's product is only f64
    end)

    it("may be the least i64, which marks no row as padding", function()
      local rope, x = rl.rope { head_dim = 8 }, randn { 1, 1, 2, 8 }
      local call =
        { positions = rl.full({ 1 }, -2 ^ 53, { dtype = "i64", device = device }) * 1024 }
      assert.equal(-2 ^ 63, call.positions:get(1))
      assert.rope_matches(rope, x, rope:forward(x, call), call)
    end)

    it("give equal results as i32, as i64 and as a list", function()
      local rope, x = rl.rope { head_dim = 16 }, randn { 1, 3, 2, 16 }
      local ids = { 257, 131071, 2 ^ 31 - 1 }
      for _, impl in ipairs(cases.IMPLS) do
        local want = rope:forward(x, { positions = ids, impl = impl })
        for _, dtype in ipairs { "i32", "i64" } do
          local got = rope:forward(x, { positions = integers(ids, dtype), impl = impl })
          cases.assert_equal(got, want)
        end
      end
    end)
  end)

  it("takes an offset for each sequence", function()
    verify({}, { offset = { 11, -2 } })
    verify({}, { offset = integers({ { 3, 0 }, { 40, 0 } }, "i64"):select(2, 1) })
    verify_packed({}, { offset = integers { 6 } })
  end)

  describe("cu_seqlens", function()
    it("restarts positions at each boundary, with empty sequences anywhere", function()
      for _, cu in ipairs { { 0, 10 }, { 0, 3, 3, 10 }, { 0, 0, 0, 1, 2, 9, 10, 10 } } do
        verify_packed({}, { cu_seqlens = integers(cu) })
      end
    end)

    it("goes with one offset, or one for each sequence", function()
      verify_packed({}, { cu_seqlens = { 0, 3, 3, 10 }, offset = 5 })
      verify_packed({}, { cu_seqlens = integers({ 0, 3, 3, 10 }, "i64"), offset = { 9, 50, 2 } })
    end)

    it("passes rows past its end through, whatever the amplitude", function()
      for _, cu in ipairs { { 0, 3, 7 }, { 0, 0 }, { 0 } } do
        verify_packed({ amplitude = 2 }, { cu_seqlens = cu, offset = 1 })
      end
      local rope, x = rl.rope { head_dim = 8, layout = "thd", amplitude = 2 }, randn { 10, 2, 8 }
      for _, impl in ipairs(cases.IMPLS) do
        local y = rope:forward(x, { cu_seqlens = { 0, 3, 7 }, impl = impl })
        cases.assert_equal(y:narrow(1, 8, 3), x:narrow(1, 8, 3))
      end
    end)
  end)

  describe("cp", function()
    it("places each rank's two chunks", function()
      for _, cp in ipairs { { 1, 0 }, { 2, 0 }, { 2, 1 }, { size = 3, rank = 1 } } do
        verify({}, { cp = cp })
      end
      verify({}, { cp = { 4, 3 }, offset = { 100, 7 } })
    end)

    it("takes global boundaries", function()
      for rank = 0, 2 do
        local call = { cp = { 3, rank }, cu_seqlens = { 0, 6, 6, 24 }, offset = { 1, 2, 30 } }
        verify_packed({}, call)
      end
    end)

    it("gives the ranks, together, the rotation of the whole sequence", function()
      local rope, whole = rl.rope { head_dim = 8 }, randn { 2, 12, 2, 8 }
      local function share(tensor, rank)
        return rl.cat({ tensor:narrow(2, 2 * rank + 1, 2), tensor:narrow(2, 11 - 2 * rank, 2) }, 2)
      end
      for rank = 0, 2 do
        local got = rope:forward(share(whole, rank), { cp = { 3, rank } })
        assert.close(got, share(rope:reference(whole), rank), { atol = 1e-5 })
      end
    end)
  end)

  for _, order in ipairs { "blocks", "interleaved" } do
    describe("M-RoPE in " .. order .. " order", function()
      local options = { sections = { 4, 2, 2 }, section_order = order }

      it("takes each pair's position from its axis", function()
        for _, sections in ipairs { { 4, 2, 2 }, { 2, 3, 3 }, { 0, 8, 0 }, { 7, 0, 1 } } do
          verify(merge(options, { sections = sections }), { positions = randint({ 3, 2, 4 }, 99) })
        end
      end)

      it("takes positions that are shared by the batch, packed or strided", function()
        verify(options, { positions = randint({ 3, 4 }, 99) })
        verify(options, { positions = randint({ 4, 2, 3 }, 99, "i32"):transpose(1, 3) })
        verify_packed(options, { positions = randint({ 3, 10 }, 99) })
      end)

      it("puts text, which has one position, on all three axes", function()
        verify(options, { offset = { 3, 8 } })
        verify(options, { positions = { 4, 1, 0, 9 } })
        verify_packed(options, { cu_seqlens = { 0, 3, 7 } })
      end)

      it("reads each pair from its axis's row of a table", function()
        local call = { positions = randint({ 3, 2, 4 }, 12) }
        verify(merge(options, { cos_sin = randn { 12, 16 } }), call)
        verify(merge(options, { freqs = randn { 12, 16 } }), call)
      end)
    end)
  end

  describe("angles", function()
    local function verify_everywhere(options, dtype)
      verify(options, { offset = 2 }, { dtype = dtype, layouts = ALL_LAYOUTS })
      verify(
        options,
        { positions = randint({ 2, 4 }, 20) },
        { dtype = dtype, layouts = { "sbhd" } }
      )
      local packed = { cu_seqlens = { 0, 4, 16 }, cp = { 2, 1 }, offset = { 5, 1 } }
      verify(options, packed, { dtype = dtype, layouts = { "thd" } })
    end

    it("come from inv_freq, with an amplitude", function()
      verify_everywhere { inv_freq = { 1, 0.3, 0, -0.2, 7, 1e-6, 3.2, 40 }, amplitude = 1.25 }
    end)

    it("come from an f32 product", function()
      local options = { inv_freq = randn({ 8 }, "f64"), angles = "f32" }
      verify_everywhere(options)
      verify(options, { offset = { 131071, 2 ^ 24 } })
    end)

    for _, dtypes in ipairs { { "f32", "f32" }, { "f32", "bf16" }, { "f16", "f16" } } do
      local table_dtype, dtype = unpack(dtypes)

      it(("come from %s tables for %s tensors"):format(table_dtype, dtype), function()
        for _, width in ipairs { 8, 16 } do
          local cos, sin = randn({ 20, width }, table_dtype), randn({ 20, width }, table_dtype)
          verify_everywhere({ cos = cos, sin = sin }, dtype)
        end
        verify_everywhere({ cos_sin = randn({ 20, 16 }, table_dtype), amplitude = 0.5 }, dtype)
        verify_everywhere({ freqs = randn({ 20, 1, 1, 16 }, table_dtype) }, dtype)
      end)
    end

    it("come from cos and sin with different strides", function()
      verify_everywhere {
        cos = randn({ 8, 20 }):transpose(1, 2),
        sin = randn({ 20, 11 }):narrow(2, 2, 8),
      }
    end)

    it("come from tables with a row for each token", function()
      for _, shape in ipairs { { 2, 4, 8 }, { 2, 4, 16 }, { 1, 4, 16 }, { 2, 4, 1, 8 } } do
        verify({ cos = randn(shape), sin = randn(shape) }, {})
      end
      verify_packed({ cos = randn { 1, 10, 8 }, sin = randn { 1, 10, 8 } }, {})
    end)
  end)

  it("rotates one head with a batch, whether or not sequences share their angles", function()
    for _, heads in ipairs { { 1 }, { 1, 1 }, { 1, 2 } } do
      local extra = { heads = heads }
      verify({}, { offset = 3 }, extra)
      verify({ cos_sin = randn { 4, 16 } }, {}, extra)
      verify({}, { offset = { 3, 8 } }, extra)
      verify({}, { positions = randint({ 2, 4 }, 99) }, extra)
      verify({ cos = randn { 2, 4, 8 }, sin = randn { 2, 4, 8 } }, {}, extra)
    end
  end)
end

for device, title in devices.each "RoPE's variants" do
  describe(title, function()
    specify(device)
  end)
end
