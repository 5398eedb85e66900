-- The GPU kernel that works in registers, in each of its instantiations.
local refuses = require "support.refuses"
local rl = require "ropelab"
local tables = require "ropelab.base.tables"

describe("the direct kernel #cuda", function()
  local SIZES = { b = 3, s = 5, d = 160 }
  local PAIRINGS = { bshd = "half", sbhd = "interleaved" }
  local ROWS = 12

  local function randn(shape, dtype)
    return rl.randn(shape, { dtype = dtype, device = "cuda" })
  end

  local function input(layout, heads, dtype)
    local shape = {}
    for letter in layout:gmatch "." do
      shape[#shape + 1] = SIZES[letter] or heads
    end
    return randn(shape, dtype)
  end

  local function plan(layout, angles)
    local slice = { head_dim = 160, rotary_dim = 128, rotary_offset = 32, amplitude = 1.25 }
    return rl.rope(tables.merge(slice, { layout = layout, pairing = PAIRINGS[layout] }, angles))
  end

  local function verify(rope, dtype, config, places)
    local q, k = input(rope.layout, 33, dtype), input(rope.layout, 7, dtype)
    for turn, place in ipairs(places) do
      local options = tables.merge(place, { config = config, inplace = true })
      local outputs =
        { rope[turn % 2 == 0 and "backward" or "forward"](rope, { q:clone(), k:clone() }, options) }
      options.backward = turn % 2 == 0
      local verdict = rope:check({ q, k }, outputs, options)
      assert(verdict.ok, tostring(rope) .. "\n" .. tostring(verdict))
    end
  end

  local function verify_each_share(angles, dtype, places)
    for layout in pairs(PAIRINGS) do
      local rope = plan(layout, angles)
      for _, bytes in ipairs(dtype == "f32" and { 8, 16 } or { 4, 8, 16 }) do
        for _, heads in ipairs { 1, 2, 4 } do
          local config = { vector_bytes = bytes, heads_per_thread = heads, block_size = 64 }
          verify(rope, dtype, config, places)
        end
      end
    end
  end

  for _, dtype in ipairs { "f32", "f16", "bf16" } do
    it("is right in " .. dtype, function()
      verify_each_share({}, dtype, {
        { offset = 7 },
        { offset = 2 ^ 32 - 2 },
        { positions = rl.randint({ 3, 5 }, -2 ^ 40, 2 ^ 40, { device = "cuda" }) },
        { positions = rl.randint({ 5 }, -9999, 9999, { device = "cuda", dtype = "i32" }) },
      })
    end)

    it("is right with each table in " .. dtype, function()
      local ids = rl.randint({ 3, 5 }, 0, ROWS, { device = "cuda" })
      for _, angles in ipairs {
        { angles = "f32" },
        { freqs = randn { ROWS, 128 } * 100 },
        { cos_sin = randn({ ROWS, 128 }, dtype) },
        { cos = randn { ROWS, 128 }, sin = randn { ROWS, 128 } },
      } do
        verify_each_share(angles, dtype, { { offset = 7 }, { positions = ids } })
      end
      local per_token = { cos = randn({ 3, 5, 128 }, dtype), sin = randn({ 3, 5, 128 }, dtype) }
      verify_each_share(per_token, dtype, { {}, {} })
    end)
  end

  it("passes through and reports a token that lies outside the table", function()
    for _, position in ipairs { -1, ROWS, 2 ^ 32 } do
      for _, source in ipairs { "freqs", "cos_sin" } do
        local rope = rl.rope { head_dim = 128, [source] = randn { ROWS, 128 } }
        local x, y = randn { 1, 2, 32, 128 }, rl.zeros({ 1, 2, 32, 128 }, { device = "cuda" })
        local positions = rl.tensor({ 3, position }, { dtype = "i64", device = "cuda" })
        refuses(("position %d is outside the table"):format(position), function()
          rope:forward(x, { positions = positions, out = y })
          rl.sync()
        end)
        assert.same(x:select(2, 2):totable(), y:select(2, 2):totable())
        assert.rope_matches(rope, x:narrow(2, 1, 1), y:narrow(2, 1, 1), { offset = 3 })
      end
    end
  end)

  it("writes to an output with strides of its own", function()
    local rope, x = rl.rope { head_dim = 64 }, randn { 3, 5, 32, 64 }
    local buffer = rl.zeros({ 5, 3, 33, 72 }, { device = "cuda" })
    local y = buffer:transpose(1, 2):narrow(3, 2, 32):narrow(4, 9, 64)
    assert.rope_matches(rope, x, rope:forward(x, { out = y }))
    assert.near(y:abs():sum(), buffer:abs():sum(), 1e-6)
  end)
end)
