local examples = require "examples.helpers"
local kernels = require "kernel.helpers"
local rl = require "ropelab"
local support = require "support"

-- Each reference is tried on inputs whose answer is known in closed form.
local LADDERS = {
  {
    name = "softmax",
    impls = { "thread", "warp", "block", "online" },
    kernels = { "softmax_thread", "softmax_warp", "softmax_block", "softmax_online" },
    params = { rows = 2, width = 2 },
    inputs = { x = { { 0, math.log(3) }, { 1000, 1000 } } },
    outputs = { y = { { 0.25, 0.75 }, { 0.5, 0.5 } } },
    small = "width=100",
  },
  {
    name = "rmsnorm",
    impls = { "thread", "block", "wide" },
    kernels = { "rmsnorm_thread", "rmsnorm_block", "rmsnorm_wide" },
    params = { rows = 2, width = 2, eps = 11 },
    inputs = { x = { { 1, 7 }, { -5, 5 } }, w = { 6, 12 } },
    outputs = { y = { { 1, 14 }, { -5, 10 } } },
    small = "width=100",
  },
  {
    name = "rmsnorm_backward",
    impls = { "split", "fused" },
    kernels = { "split_rows", "split_columns", "fused_rows", "fused_columns" },
    params = { rows = 2, width = 2, eps = 11 },
    inputs = { x = { { 1, 7 }, { -5, 5 } }, w = { 6, 12 }, dy = { { 72, 0 }, { 72, 36 } } },
    outputs = { dx = { { 71, -7 }, { 72, 72 } }, dw = { -48, 30 } },
    small = "rows=100",
  },
  {
    name = "matmul",
    impls = { "cublas", "naive", "split", "tile 32", "tile 64", "tile 128" },
    kernels = { "matmul_naive", "matmul_split", "matmul_tiled" },
    params = { m = 1, n = 3, k = 2 },
    inputs = { a = { { 1, 2 } }, b = { { 3, 4, 5 }, { 6, 7, 8 } } },
    outputs = { c = { { 15, 18, 21 } } },
    small = "n=250",
  },
  {
    name = "transpose",
    impls = { "naive", "tma" },
    kernels = { "transpose_naive", "transpose_tma" },
    params = { rows = 2, columns = 3 },
    inputs = { x = { { 1, 2, 3 }, { 4, 5, 6 } } },
    outputs = { y = { { 1, 4 }, { 2, 5 }, { 3, 6 } } },
    small = "columns=1000",
  },
}

local WIDE = { softmax_online = true, rmsnorm_wide = true }

for _, ladder in ipairs(LADDERS) do
  describe("the example " .. ladder.name, function()
    it("has a reference that passes a known answer, and fails one 0.01% off", function()
      local operator, params, tensors = examples.load(ladder.name), { dtype = "f32" }, {}
      for name, value in pairs(ladder.params) do
        params[name] = value
      end
      for _, group in ipairs { ladder.inputs, ladder.outputs } do
        for name, values in pairs(group) do
          tensors[name] = rl.tensor(values, { device = "cpu" })
        end
      end
      local verdict = operator:check(tensors, params)
      assert.is_true(verdict.ok, tostring(verdict))
      for name in pairs(ladder.outputs) do
        local right = tensors[name]
        tensors[name] = right * 1.0001
        assert.is_false(operator:check(tensors, params).ok, name)
        tensors[name] = right
      end
    end)

    it("compiles in each dtype without spills, and with wide accesses where it says so", function()
      if not kernels.has_compiler then
        pending "this build has no CUDA"
      end
      local compile = examples.templates.open(ladder.name .. ".cu", { arch = 90 })
      for _, name in ipairs(ladder.kernels) do
        for _, dtype in ipairs(examples.DTYPES) do
          local info = compile(name, dtype):info()
          local wide = info.load_bits == 128 and info.store_bits == 128
          assert.same({ 0, WIDE[name] or false }, { info.stack_bytes, wide }, info.signature)
        end
      end
    end)

    it("runs as a study, which skips every kernel on a CPU", function()
      local study = ("%s/kernels/%s_study.lua"):format(support.scripts, ladder.name)
      local result = support.ropelab { study, "--device", "cpu", "--set", ladder.small }
      assert.equal(0, result.status, result.stdout .. result.stderr)
      for _, impl in ipairs(ladder.impls) do
        assert.matches(impl, result.stdout, 1, true)
      end
      assert.matches("it needs a GPU", result.stdout)
    end)

    it("runs as a study, which times every kernel #cuda", function()
      local study = ("%s/kernels/%s_study.lua"):format(support.scripts, ladder.name)
      local result =
        support.ropelab { study, "--device", "cuda", "--set", ladder.small, "--format", "csv" }
      assert.equal(0, result.status, result.stdout .. result.stderr)
      for _, impl in ipairs(ladder.impls) do
        assert.matches("," .. impl .. ",ok,", result.stdout, 1, true)
      end
    end)

    for _, impl in ipairs(ladder.impls) do
      it(("conforms as %s in each dtype #cuda"):format(impl), function()
        assert.conforms(examples.load(ladder.name), impl, { device = "cuda" })
      end)
    end
  end)
end
