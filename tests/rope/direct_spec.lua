-- Problems with enough heads to reach the GPU's leaner kernel, in each of its instantiations.
local rl = require "ropelab"

describe("the direct kernel #cuda", function()
  local SIZES = { b = 3, s = 5, d = 160 }

  local function randn(layout, heads, dtype)
    local shape = {}
    for letter in layout:gmatch "." do
      shape[#shape + 1] = SIZES[letter] or heads
    end
    return rl.randn(shape, { dtype = dtype, device = "cuda" })
  end

  local function verify(rope, dtype, config, places)
    local q, k = randn(rope.layout, 33, dtype), randn(rope.layout, 7, dtype)
    for turn, place in ipairs(places) do
      local options =
        { config = config, inplace = true, positions = place.positions, offset = place.offset }
      local outputs =
        { rope[turn % 2 == 0 and "backward" or "forward"](rope, { q:clone(), k:clone() }, options) }
      options.backward = turn % 2 == 0
      local verdict = rope:check({ q, k }, outputs, options)
      assert(verdict.ok, tostring(rope) .. "\n" .. tostring(verdict))
    end
  end

  for _, dtype in ipairs { "f32", "f16", "bf16" } do
    it("is right in " .. dtype, function()
      local places = {
        { offset = 7 },
        { offset = 2 ^ 32 - 2 },
        { positions = rl.randint({ 3, 5 }, -2 ^ 40, 2 ^ 40, { device = "cuda" }) },
        { positions = rl.randint({ 5 }, -9999, 9999, { device = "cuda", dtype = "i32" }) },
      }
      for layout, pairing in pairs { bshd = "half", sbhd = "interleaved" } do
        local rope = rl.rope {
          head_dim = 160,
          rotary_dim = 128,
          rotary_offset = 16,
          layout = layout,
          pairing = pairing,
          amplitude = 1.25,
        }
        for _, bytes in ipairs(dtype == "f32" and { 8, 16 } or { 4, 8, 16 }) do
          for heads = 1, 2 do
            verify(
              rope,
              dtype,
              { vector_bytes = bytes, heads_per_thread = heads, block_size = 64 },
              places
            )
          end
        end
      end
    end)
  end

  it("writes to an output with strides of its own", function()
    local rope, x = rl.rope { head_dim = 64 }, rl.randn({ 3, 5, 32, 64 }, { device = "cuda" })
    local buffer = rl.zeros({ 5, 3, 33, 72 }, { device = "cuda" })
    local y = buffer:transpose(1, 2):narrow(3, 2, 32):narrow(4, 9, 64)
    assert.rope_matches(rope, x, rope:forward(x, { out = y }))
    assert.near(y:abs():sum(), buffer:abs():sum(), 1e-6)
  end)
end)
