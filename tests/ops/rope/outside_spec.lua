-- Results that other projects computed, from the folder that ROPELAB_TEST_DATA names.
local for_each_case = require "support.outside"(it, pending)
local merge = require("ropelab.base.tables").merge
local rl = require "ropelab"

describe("transformers' result for", function()
  for_each_case("models", function(case, t, folder)
    local options = { seq_len = case.seq_len, layer_type = case.layer_type }
    local rope = rl.rope_from_config(folder .. case.config, options)
    for _, field in ipairs { "head_dim", "rotary_dim", "rotary_offset", "pairing" } do
      assert.equal(case[field], rope[field], field)
    end
    assert.near(case.amplitude, rope.amplitude, 1e-12)
    assert.close(rope:inv_freq { device = t.x.device }, t.inv_freq, { atol = 0, rtol = 1e-5 })

    local within, at = { atol = 2e-3, rtol = 0 }, t.positions
    assert.close(rope:reference(t.x, { positions = at }), t.y, within)
    assert.close(rope:reference(t.dy, { positions = at, backward = true }), t.dx, within)
    for _, impl in ipairs { "fused", "naive", "unfused" } do
      assert.close(rope:forward(t.x, { positions = at, impl = impl }), t.y, within)
      assert.close(rope:backward(t.dy, { positions = at, impl = impl }), t.dx, within)
    end
  end)
end)

describe("ONNX's result for", function()
  for_each_case("onnx", function(case, t)
    local rope = rl.rope {
      head_dim = case.head_dim,
      rotary_dim = case.rotary_dim,
      pairing = case.pairing,
      layout = case.layout,
      cos = t.cos,
      sin = t.sin,
    }
    local within = { atol = 1e-6, rtol = 0 }
    assert.close(rope:reference(t.x, { positions = t.positions }), t.y, within)
    for _, impl in ipairs { "fused", "naive", "unfused" } do
      assert.close(rope:forward(t.x, { positions = t.positions, impl = impl }), t.y, within)
    end
  end)
end)

describe("the result on several axes for", function()
  for_each_case("axes", function(case, t)
    case.rope.inv_freq = t.inv_freq
    local rope, within = rl.rope(case.rope), { atol = case.atol, rtol = 0 }
    for _, places in ipairs { { positions = t.positions }, case.grid and { grid = case.grid } } do
      local function call(extra)
        return merge(places, extra)
      end
      assert.close(rope:reference(t.x, places), t.y, within)
      assert.close(rope:reference(t.dy, call { backward = true }), t.dx, within)
      assert.is_true(rope:check(t.x, t.y, call { arithmetic = "f32_angles" }).ok)
      for _, impl in ipairs { "fused", "naive", "unfused" } do
        local y, y_key = rope:forward({ t.x, t.x }, call { impl = impl })
        local dx, dx_key = rope:backward({ t.dy, t.dy }, call { impl = impl })
        assert.close(y, t.y, within)
        assert.close(dx, t.dx, within)
        assert.close(y_key, t.y_key or t.y, within)
        assert.close(dx_key, t.dx_key or t.dx, within)
      end
    end
  end)
end)
