-- Sizes and views at which RoPE kernels are known to go wrong.
local cases = require "support.rope_cases"
local devices = require "support.devices"
local rl = require "ropelab"

local function specify(device, impl)
  local function randn(shape, dtype)
    return rl.randn(shape, { dtype = dtype, device = device, seed = 5 })
  end

  -- The check gets explicit positions, so it does not rest on reading the boundaries.
  local function verify_packed(lengths)
    local boundaries, positions = { 0 }, {}
    for i, length in ipairs(lengths) do
      boundaries[i + 1] = boundaries[i] + length
      for position = 0, length - 1 do
        positions[#positions + 1] = position
      end
    end
    local rope, x = rl.rope { head_dim = 4, layout = "thd" }, randn { #positions, 1, 4 }
    local y = rope:forward(x, { cu_seqlens = boundaries, impl = impl })
    assert.rope_matches(rope, x, y, { positions = positions, arithmetic = cases.ARITHMETIC[impl] })
    return #positions
  end

  it("is right with 70,000 packed sequences", function()
    local lengths = {}
    for i = 1, 70000 do
      lengths[i] = i % 3 + 1
    end
    verify_packed(lengths)
  end)

  it("is right with one long sequence among 2,400 tiny ones", function()
    local lengths = {}
    for i = 1, 2400 do
      lengths[i] = 2
    end
    table.insert(lengths, 1000, 65536 - 4800)
    assert.equal(65536, verify_packed(lengths))
  end)

  it("gives empty outputs for no packed tokens, however they are placed", function()
    local rope, none = rl.rope { head_dim = 8, layout = "thd" }, randn { 0, 2, 8 }
    local calls = { { cu_seqlens = { 0 } }, { cu_seqlens = { 0, 0 } }, { positions = {} } }
    for _, call in ipairs(calls) do
      call.impl = impl
      assert.same({ 0, 2, 8 }, rope:forward(none, call).shape)
    end
    rl.sync()
  end)

  it("keeps a NaN past the last boundary out of other rows and pairs", function()
    local rope, call = rl.rope { head_dim = 8, layout = "thd" }, { cu_seqlens = { 0, 3 } }
    local x = randn { 5, 2, 8 }
    call.impl = impl
    local want = rope:forward(x, call):set(4, 1, 2, 0 / 0)
    if impl == "unfused" then
      want:set(4, 1, 6, 0 / 0)
    end
    assert.close(rope:forward(x:set(4, 1, 2, 0 / 0), call), want, { atol = 0, equal_nan = true })
  end)

  it("is right on bf16 that starts at element 2, has rows 130 apart, or rotates 20", function()
    local views = {
      randn({ 1 + 2 * 5 * 3 * 128 }, "bf16"):narrow(1, 2, 2 * 5 * 3 * 128):view { 2, 5, 3, 128 },
      randn({ 2, 5, 3, 130 }, "bf16"):narrow(4, 1, 128),
      randn({ 2, 5, 3, 128 }, "bf16"),
    }
    local plans = cases.plans({ head_dim = 128 }, { rotary_dim = { 128, 20 } })
    cases.combine({}, { x = views, rope = plans }, function(case)
      local y = case.rope:forward(case.x, { impl = impl })
      assert.rope_matches(case.rope, case.x, y, { arithmetic = cases.ARITHMETIC[impl] })
    end)
  end)

  it("rotates Q and K inside a packed QKV buffer, and leaves V", function()
    local rope = rl.rope { head_dim = 32, rotary_dim = 16, layout = "thd" }
    local qkv = randn({ 10, 8 + 2 + 2, 32 }, "f16")
    local before = qkv:clone()
    local function q_and_k(of)
      return { of:narrow(2, 1, 8), of:narrow(2, 9, 2) }
    end
    local call = { cu_seqlens = { 0, 3, 10 }, offset = { 4, 90 }, inplace = true, impl = impl }
    rope:forward(q_and_k(qkv), call)
    call.arithmetic = cases.ARITHMETIC[impl]
    assert.rope_matches(rope, q_and_k(before), q_and_k(qkv), call)
    cases.assert_equal(qkv:narrow(2, 11, 2), before:narrow(2, 11, 2))
  end)

  it("is right with one head and a batch, on any memory", function()
    local plans = cases.plans({ head_dim = 32 }, { layout = cases.LAYOUTS })
    local fixed = { device = device, impl = impl, dtype = "bf16", h = 1, offset = 5 }
    local axes = { rope = plans, b = { 5, 8 }, inplace = { false, true } }
    axes.x = { "dense", "padded", "reversed" }
    cases.verify_all(fixed, axes)
  end)
end

for device, title in devices.each "hard cases" do
  for _, impl in ipairs(cases.IMPLS) do
    describe(impl .. ": " .. title, function()
      specify(device, impl)
    end)
  end
end
