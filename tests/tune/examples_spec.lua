local examples = require "examples.helpers"
local helpers = require "kernel.helpers"
local rl = require "ropelab"
local support = require "support"

local KERNELS = support.scripts .. "/kernels"

local function run(script, ...)
  local result = support.ropelab { "--device", "cuda", KERNELS .. "/" .. script, ... }
  assert.equal(0, result.status, result.stderr .. result.stdout)
  return result.stdout
end

describe("the example kernels", function()
  if not helpers.has_compiler then
    pending "compile, but this build has no CUDA"
    return
  end

  it("compile without spills, and the last rung has wide accesses", function()
    for name, wide in pairs { rope_1d = false, rope_2d = false, rope_vector = true } do
      for _, type in ipairs { "float", "half", "__nv_bfloat16" } do
        local file, instance = ("%s/%s.cu"):format(KERNELS, name), ("%s<%s>"):format(name, type)
        local info = rl.kernel({ file = file, name = instance, arch = 90 }):info()
        assert.same({ 0, wide }, { info.spill_bytes, info.store_bits == 128 }, instance)
      end
    end
    for _, name in ipairs { "matmul", "grouped_matmul" } do
      local info = rl.kernel({ file = KERNELS .. "/matmul.cu", name = name, arch = 90 }):info()
      assert.equal(0, info.spill_bytes)
    end
  end)

  it("export from Triton, and load with their signatures", function()
    local python = os.getenv "ROPELAB_PYTHON" or "python3"
    if
      not os.getenv "ROPELAB_PYTHON"
      and support.execute({ python, "-c", "import triton" }).status ~= 0
    then
      pending "Triton is not installed"
    end
    support.with_folder({}, function(folder)
      local result = support.execute { python, "-B", KERNELS .. "/triton_rope.py", folder }
      assert.equal(0, result.status, result.stderr)
      local path = folder .. "/rope_bf16_16_4"
      local facts = dofile(path .. ".lua")
      local kernel = rl.kernel {
        cubin = path .. ".cubin",
        name = facts.name,
        signature = facts.signature,
        arch = 90,
      }
      assert.matches("^rope%(bf16%* x, bf16%* y, f32%* cos", kernel:info().signature)
    end)
  end)

  it("conform, and their study prints its tables #cuda #large", function()
    local output = run("geometry_study.lua", "--set", "seq=32", "--set", "batch=2")
    assert.matches("geometries by head_dim.*rope_vector: %d+ trials, 0 rejected", output)
  end)

  -- In this process and untimed, so that racecheck sees their shared memory and soon finishes.
  it("multiply matrices in a single launch #cuda", function()
    local matmul, on_gpu = examples.load "matmul", { device = "cuda" }
    local a, b = rl.randn({ 70, 40 }, on_gpu), rl.randn({ 40, 66 }, on_gpu)
    local first_row = rl.tensor({ 0, 70 }, { dtype = "i32", device = "cuda" })
    for name, rows in pairs { matmul = 70, grouped_matmul = first_row } do
      local kernel = rl.kernel { file = KERNELS .. "/matmul.cu", name = name, device = "cuda" }
      local c = rl.zeros({ 70, 66 }, on_gpu)
      kernel:launch({ grid = { 2, 2 }, block = { 16, 16 } }, a, b, c, rows, 66, 40)
      assert.is_true(matmul:check({ a = a, b = b, c = c }, { m = 70, n = 66, k = 40 }).ok, name)
    end
  end)

  it("multiply matrices, alone and in groups #cuda", function()
    assert.matches("TFLOP/s", run("matmul_study.lua", "--set", "n=250"))
    assert.matches("skewed", run("grouped_study.lua", "--set", "experts=5", "--set", "tokens=300"))
  end)
end)
