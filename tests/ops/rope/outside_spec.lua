-- Results that other projects computed, from the folder that ROPELAB_TEST_DATA names.
local devices = require "support.devices"
local json = require "ropelab.base.json"
local rl = require "ropelab"

local ROOT = os.getenv "ROPELAB_TEST_DATA" or ""

local function for_each_case(folder, body)
  if ROOT == "" then
    pending(folder .. " needs ROPELAB_TEST_DATA")
    return
  end
  local path, count = ("%s/%s/"):format(ROOT, folder), 0
  for line in io.lines(path .. "cases.jsonl") do
    local case = json.decode(line, "cases.jsonl")
    count = count + 1
    for device, title in devices.each(case.name) do
      it(title, function()
        local tensors = rl.load(path .. case.name .. ".safetensors", { device = device })
        body(case, tensors, path)
      end)
    end
  end
  assert(count > 0, "no cases in " .. path)
end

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
