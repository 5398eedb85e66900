-- Mistakes that the default conformance must reject, planted in the examples' own source.
local examples = require "examples.helpers"
local kernels = require "kernel.helpers"
local rl = require "ropelab"

local MUTANTS = {}

-- Gives a function that lists a mutant of `impl`, made in the function `within`. `kernel` is the
-- one that calls it, if it is no kernel itself.
local function mutants_of(example, impl, within, kernel)
  return function(mistake, old, new)
    MUTANTS[#MUTANTS + 1] = {
      title = ("%s (%s) with %s"):format(example, impl, mistake),
      example = example,
      impl = impl,
      within = within,
      kernel = kernel or within,
      old = old,
      new = new,
    }
  end
end

local function narrow_accumulators(add, term)
  for dtype, type in pairs { f16 = "half", bf16 = "__nv_bfloat16" } do
    local rounded = ("sum = float(%s(sum + %s));"):format(type, term)
    add("its accumulator in " .. dtype, ("sum += %s;"):format(term), rounded)
  end
end

-- These spare a width of 1, where dividing by 0 or summing nothing would be too easy to see.
local ONE_FEWER = "(width > 1 ? width - 1 : 1)"

local softmax = mutants_of("softmax", "warp", "softmax_warp")
softmax("no maximum subtracted", "top = warp_reduce(top, Max());", "top = 0;")
softmax("results 1% too large", "/ sum)", "/ sum * 1.01f)")
softmax("all zeros", "/ sum)", "* 0)")
softmax("its last term dropped", "sum += ", "if (i < " .. ONE_FEWER .. ") sum += ")
narrow_accumulators(softmax, "expf(float(x[i]) - top)")

local rmsnorm = mutants_of("rmsnorm", "block", "rmsnorm_block")
rmsnorm("N - 1 for N", "/ width", "/ " .. ONE_FEWER)
rmsnorm("1e-5 for an eps of 1e-6", "+ eps", "+ 1e-5f")
rmsnorm("its last term dropped", "sum += ", "if (i < " .. ONE_FEWER .. ") sum += ")
narrow_accumulators(rmsnorm, "float(x[i]) * float(x[i])")

local dx = mutants_of("rmsnorm_backward", "split", "row_gradient", "split_rows")
dx("N - 1 for N", "(dot, Sum()) / width", "(dot, Sum()) / " .. ONE_FEWER)
dx("1e-5 for an eps of 1e-6", "+ eps", "+ 1e-5f")
dx("the last term of dx dropped", "dot += ", "if (i < " .. ONE_FEWER .. ") dot += ")

local dw = mutants_of("rmsnorm_backward", "fused", "fused_columns")
dw("the last term of dw dropped", "block < blocks", "block < (blocks > 1 ? blocks - 1 : 1)")
narrow_accumulators(dw, "shares[block * width + column]")

local matmul = mutants_of("matmul", "naive", "matmul_naive")
matmul("its last term dropped", "i < k", "i < (k > 1 ? k - 1 : 1)")
narrow_accumulators(matmul, "float(a[row * k + i]) * float(b[i * n + column])")

local function assert_wrong_values(operator, name, dtype)
  local verdict = operator:conform(examples.restrict(operator, name, dtype), { device = "cuda" })
  assert.same({ false, "values" }, { verdict.ok, verdict.check }, tostring(verdict))
end

describe("a substitution", function()
  local SOURCE = "void f(int a) {\n  a = b + b;\n}\nvoid g() {\n  a = c;\n}\n"

  it("changes only the function that it names", function()
    assert.equal(SOURCE:gsub("a = c", "d = c"), examples.substitute(SOURCE, "g", "a =", "d ="))
  end)

  it("fails unless the function has the text exactly once", function()
    assert.error_matches(function()
      examples.substitute(SOURCE, "f", "= c", "")
    end, "f does not have = c")
    assert.error_matches(function()
      examples.substitute(SOURCE, "f", "b", "")
    end, "f has b twice")
  end)
end)

for _, mutant in ipairs(MUTANTS) do
  describe(mutant.title, function()
    local function with_folder(body)
      examples.with_mutant(mutant.example, mutant.within, mutant.old, mutant.new, body)
    end

    it("compiles", function()
      if not kernels.has_compiler then
        pending "this build has no CUDA"
      end
      with_folder(function(folder)
        local file, name = ("%s/%s.cu"):format(folder, mutant.example), mutant.kernel .. "<half>"
        assert.matches("f16%*", rl.kernel({ file = file, name = name, arch = 90 }):info().signature)
      end)
    end)

    for _, dtype in ipairs(examples.DTYPES) do
      it(("is rejected in %s #cuda"):format(dtype), function()
        with_folder(function(folder)
          assert_wrong_values(examples.load(mutant.example, folder), mutant.impl, dtype)
        end)
      end)
    end
  end)
end

describe("an update of chosen rows in place", function()
  local SOURCE = [[
#include <cuda_bf16.h>
#include <cuda_fp16.h>

template <typename T>
__global__ void add_to_rows(T *x, const T *delta, const int *chosen, int width) {
    const int row = blockIdx.x;
    x += (long long)row * width;
    if (!chosen[row])
        return;
    for (int i = threadIdx.x; i < width; i += blockDim.x)
        x[i] = T(float(x[i]) + float(delta[i]));
}
]]

  local function mutated(old, new)
    return examples.substitute(SOURCE, "add_to_rows", old, new)
  end
  local STRAY = {
    ["updates the last row too"] = mutated("!chosen[row]", "!chosen[row] && row + 1 < gridDim.x"),
    -- The least that a write can change.
    ["flips the lowest bit of another row"] = mutated(
      "return;",
      [[{
        if (threadIdx.x == 0) *(unsigned char *)x ^= 1;
        return;
    }]]
    ),
  }

  local function compile(source, dtype, arch)
    local name = ("add_to_rows<%s>"):format(examples.templates.C_TYPES[dtype])
    return rl.kernel { source = source, name = name, arch = arch }
  end

  local function choose(chosen, _, seed)
    local options = { dtype = "i32", device = chosen.device, seed = seed }
    chosen:copy(rl.randint(chosen.shape, 0, 2, options))
  end

  local function define(kernel)
    local operator = rl.operator {
      name = "add_to_rows",
      params = { rows = 64, width = 64, dtype = examples.DTYPES },
      inputs = function(p)
        local chosen = { shape = { p.rows, 1 }, dtype = "i32", fill = choose }
        return { x = { p.rows, p.width }, delta = { p.width }, chosen = chosen }
      end,
      outputs = function(p)
        return { x = { p.rows, p.width } }
      end,
      reference = function(t)
        return { x = rl.where(t.chosen:eq(1), t.x + t.delta, t.x) }
      end,
    }
    operator:register("kernel", {
      run = function(t, p)
        kernel:launch({ grid = p.rows, block = 64 }, t.x, t.delta, t.chosen, p.width)
      end,
    })
    return operator
  end

  it("has a reference that a CPU's update meets, unless that takes every row", function()
    local operator = define()
    for name, all in pairs { chosen = false, all = true } do
      operator:register(name, {
        run = function(t)
          t.x:copy(all and t.x + t.delta or rl.where(t.chosen:eq(1), t.x + t.delta, t.x))
        end,
      })
    end
    assert.conforms(operator, "chosen", { device = "cpu", cases = 10 })
    assert.equal("values", operator:conform("all", { device = "cpu", cases = 10 }).check)
  end)

  it("compiles, and so do its mutants", function()
    if not kernels.has_compiler then
      pending "this build has no CUDA"
    end
    local right = compile(SOURCE, "f16", 90):ptx()
    for _, source in pairs(STRAY) do
      assert.not_equal(right, compile(source, "f16", 90):ptx())
    end
  end)

  for _, dtype in ipairs(examples.DTYPES) do
    it(("conforms in %s #cuda"):format(dtype), function()
      local operator = define(compile(SOURCE, dtype))
      assert.conforms(operator, examples.restrict(operator, "kernel", dtype), { device = "cuda" })
    end)

    for mistake, source in pairs(STRAY) do
      it(("is rejected in %s if it %s #cuda"):format(dtype, mistake), function()
        assert_wrong_values(define(compile(source, dtype)), "kernel", dtype)
      end)
    end
  end
end)
