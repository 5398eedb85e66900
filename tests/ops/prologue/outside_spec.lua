local for_each_case = require "support.outside"(it, pending)
local merge = require("ropelab.base.tables").merge
local rl = require "ropelab"

local function assert_ok(verdict)
  assert(verdict.ok and #verdict.warnings == 0, tostring(verdict))
end

describe("a model's own prologue, for", function()
  for_each_case("prologue", function(case, t)
    local prologue = rl.prologue { rope = rl.rope(case.rope), norm = case.norm }
    local narrow, wide, gradients, eager = {}, {}, {}, {}
    for _, x in ipairs(case.norm.tensors) do
      for _, name in ipairs { x, x .. "_weight", x .. "_bias" } do
        narrow[name], wide[name] = t[name], t[name] and t[name]:to { dtype = "f32" }
      end
      gradients[x], eager[x] = t["d" .. x .. "_out"]:to { dtype = "f32" }, t[x .. "_out_bf16"]
    end
    local function assert_results(results, template)
      for name in pairs(template == "d%s" and wide or gradients) do
        local expected = template:format(name)
        assert.close(results[name], t[expected], { atol = case.atol[expected], rtol = 0 })
      end
    end

    for _, at in ipairs { { positions = t.positions }, case.grid and { grid = case.grid } } do
      assert_results(prologue:reference(wide, at), "%s_out")
      assert_results(prologue:reference(wide, merge(at, { backward = gradients })), "d%s")
      for _, impl in ipairs { "fused", "unfused" } do
        local options = merge(at, { impl = impl })
        assert_results(prologue:forward(wide, options), "%s_out")
        assert_results(prologue:backward(wide, gradients, options), "d%s")
      end
      assert_ok(prologue:check(narrow, prologue:forward(narrow, at), at))
      assert_ok(prologue:check(narrow, eager, merge(at, { arithmetic = "dtype" })))
    end
  end)
end)

describe("a cache's codes, for", function()
  for_each_case("fp8", function(case, t)
    local dtype = case.name:find "e4m3" and "f8e4m3" or "f8e5m2"
    local prologue = rl.prologue { rope = rl.rope { head_dim = 2 } }
    local function assert_codes(v, scale, codes)
      local got = prologue:forward({ v = v }, { v_dtype = dtype, v_scale = scale }).v
      local want = codes:to({ dtype = "u8" }):bitcast(dtype):view(v.shape)
      assert.close(got, want, { atol = 0, equal_nan = true })
      assert.close(
        1 / got:to { dtype = "f32" },
        1 / want:to { dtype = "f32" },
        { atol = 0, equal_nan = true }
      )
    end
    local count = t.x:numel()
    assert_codes(t.x:view { 1, 1, 1, count }, nil, t.codes)
    assert_codes(
      t.x:narrow(1, 1, count - count % 8):view { 1, -1, 1, 8 },
      1,
      t.codes:narrow(1, 1, count - count % 8)
    )
    assert_codes(t.k:unsqueeze(1), t.k_scale:view { -1 }, t.k_codes)
  end)
end)
