local ffi = require "ffi"
local helpers = require "kernel.helpers"
local refuses = require "support.refuses"
local rl = require "ropelab"
local support = require "support"

local SCALE, ONE = helpers.SCALE, { grid = 1, block = { 1 } }
local GPU = { device = "cuda" }

local function on_gpu(values, dtype)
  return rl.tensor(values, { device = "cuda", dtype = dtype or "f32" })
end

describe("kernel:launch", function()
  if not helpers.has_compiler then
    pending "checks its arguments, but this build has no CUDA"
    return
  end

  it("names the parameter of a bad argument", function()
    local kernel, x = helpers.compile(SCALE, "scale"), rl.zeros { 4 }
    local freed = rl.zeros { 4 }
    freed:free()
    for message, arguments in pairs {
      ["scale(f32* x, f32* y, f32 factor, i32 n) takes 4 arguments, got 3"] = { x, x, 1 },
      ["takes 4 arguments, got 5"] = { x, x, 1, 1, 1 },
      ["argument 4 (i32 n) must be an integer"] = { x, x, 1, 2.5 },
      ["to 2147483647, got 2147483648"] = { x, x, 1, 2 ^ 31 },
      ["argument 3 (f32 factor) must be a number, got a tensor"] = { x, x, x, 1 },
      ["argument 3 (f32 factor) must be within"] = { x, x, 1e39, 1 },
      ["argument 2 (f32* y) must be a tensor"] = { x, 0, 1, 1 },
      ["argument 1 (f32* x) has been freed"] = { freed, x, 1, 1 },
    } do
      refuses(message, function()
        kernel:launch(ONE, unpack(arguments))
      end)
    end
  end)

  it("refuses a bad geometry", function()
    local kernel = helpers.compile("__global__ void k() {}", "k")
    for message, options in pairs {
      ["grid must be an integer or a list"] = { block = 1 },
      ["block must be an integer or a list"] = { grid = 1, block = { x = 1 } },
      ["grid[1] must be an integer"] = { grid = 2.5, block = 1 },
      ["grid[2] must be an integer from 0 to 65535"] = { grid = { 1, 65536 }, block = 1 },
      ["block[1] must be an integer from 1 to 1024"] = { grid = 1, block = 0 },
      ['did you mean "shared_bytes"'] = { grid = 1, block = 1, sharedbytes = 1 },
    } do
      refuses(message, function()
        kernel:launch(options)
      end)
    end
  end)

  it("refuses code that is for another GPU, or for none", function()
    local arch = rl.devices()[2] and rl.devices()[2].arch == 90 and 80 or 90
    local kernel = helpers.compile("__global__ void k() {}", "k", { arch = arch })
    refuses(rl.devices()[2] and "the kernel is for sm_" .. arch or "there is no GPU", function()
      kernel:launch(ONE)
    end)
  end)

  describe("on a GPU #cuda", function()
    local scale
    setup(function()
      scale = rl.kernel { source = SCALE, name = "scale" }
    end)

    it("runs source, PTX and cubins, from a view's first element", function()
      local plain = rl.kernel { source = 'extern "C" ' .. SCALE, name = "scale" }
      local signature = { "f32*", "f32*", "f32", "i32" }
      for _, kernel in ipairs {
        scale,
        rl.kernel { ptx = plain:ptx(), name = "scale", signature = signature },
        rl.kernel { cubin = plain._program.cubin, name = "scale", signature = signature },
      } do
        local x, y = on_gpu { 1, 2, 3, 4 }, rl.zeros({ 3 }, GPU)
        kernel:launch({ grid = { 2 }, block = { 2 } }, x:narrow(1, 2, 3), y, 0.5, 3)
        kernel:launch({ grid = 0, block = 2 }, x, y, 9, 3)
        assert.same({ 1, 1.5, 2 }, y:totable())
      end
    end)

    it("passes every kind of value", function()
      local source = [[
        #include <cuda_bf16.h>
        #include <cuda_fp16.h>
        struct Pair { int a, b; };
        __global__ void k(double *out, int8_t a, int64_t b, uint64_t c, bool d, half e,
                          __nv_bfloat16 f, double g, Pair h, void *none) {
            const double all[] = {(double)a, (double)b, (double)(c >> 60), (double)d, (float)e,
                                  (float)f, g, (double)h.b, (double)(none == nullptr)};
            for (int i = 0; i < 9; i++) out[i] = all[i];
        }
      ]]
      local out = rl.zeros({ 9 }, { device = "cuda", dtype = "f64" })
      local big, pair = ffi.cast("uint64_t", 0) - 1, ffi.new("int[2]", 6, 7)
      local kernel = rl.kernel { source = source, name = "k" }
      kernel:launch(ONE, out, -3, -2 ^ 40, big, true, 1.5, -2.5, 0.1, pair, false)
      assert.same({ -3, -2 ^ 40, 15, 1, 1.5, -2.5, 0.1, 7, 1 }, out:totable())
    end)

    it("passes tensors and values of one byte", function()
      local source = [[
        #include <cuda_fp8.h>
        template <class T> __global__ void k(const T *x, T value, float *out) {
            out[0] = (float)x[1], out[1] = (float)value;
        }
      ]]
      for dtype, case in pairs {
        f8e4m3 = { "__nv_fp8_e4m3", -448 },
        f8e5m2 = { "__nv_fp8_e5m2", 57344 },
        u8 = { "uint8_t", 255 },
        i8 = { "int8_t", -128 },
        bool = { "bool", 1 },
      } do
        local ctype, value = unpack(case)
        local kernel = rl.kernel { source = source, name = ("k<%s>"):format(ctype) }
        local x, out = on_gpu({ 0, value }):to { dtype = dtype }, on_gpu { 0, 0 }
        kernel:launch(ONE, x, dtype == "bool" or value, out)
        assert.same({ value, value }, out:totable())
        if dtype == "f8e4m3" then
          kernel:launch(ONE, x, ffi.new("uint8_t[1]", 0x38), out)
          assert.same({ value, 1 }, out:totable())
          refuses("(f8e4m3* x) cannot take a tensor of f8e5m2", function()
            kernel:launch(ONE, x:to { dtype = "f8e5m2" }, 1, out)
          end)
        end
      end
    end)

    it("refuses a tensor that the kernel would misread", function()
      local y = rl.zeros({ 2, 2 }, GPU)
      for message, x in pairs {
        ["(f32* x) cannot take a tensor of bf16"] = on_gpu({ 1 }, "bf16"),
        ["(f32* x) must be on cuda:0, got a tensor on cpu"] = rl.zeros({ 1 }, { device = "cpu" }),
        ["(f32* x) is not contiguous"] = y:transpose(1, 2),
      } do
        refuses(message, function()
          scale:launch(ONE, x, y, 1, 1)
        end)
      end
      scale:launch({ grid = 1, block = 1, strided = true }, y:transpose(1, 2), y, 1, 1)
    end)

    it("opts in to large shared memory, and refuses what cannot fit", function()
      local source = [[__global__ void __launch_bounds__(64) k(float *y) {
        extern __shared__ volatile float tile[]; tile[15000] = 7; *y = tile[15000]; }]]
      local kernel, y = rl.kernel { source = source, name = "k" }, on_gpu({ 0 }, "f32")
      kernel:launch({ grid = 1, block = 1, shared_bytes = 60004 }, y)
      assert.same({ 7 }, y:totable())
      refuses("shared_bytes must be at most", function()
        kernel:launch({ grid = 1, block = 1, shared_bytes = 2 ^ 24 }, y)
      end)
      refuses("block must have from 1 to 64 threads", function()
        kernel:launch({ grid = 1, block = 128 }, y)
      end)
    end)

    it("reports occupancy", function()
      local best, small = scale:info(), scale:info { block = 32, shared_bytes = 40000 }
      assert.equal(1, best.occupancy)
      assert.equal(32, small.block)
      assert.is_true(small.occupancy > 0 and small.occupancy < 0.5)
    end)

    it("is timed in a graph and behind the gate", function()
      for _, mode in ipairs { "steady", "cold" } do
        local args = { rl.randn({ 2 ^ 20 }, GPU), rl.empty({ 2 ^ 20 }, GPU) }
        local timing = rl.bench(function(x, y)
          scale:launch({ grid = 2 ^ 12, block = 256 }, x, y, 2, 2 ^ 20)
        end, { args = args, mode = mode, budget_us = 2e4 })
        assert.is_true(timing.median_us > 0)
      end
    end)

    it("reports a fault", function()
      local script = [[
        local rl = require "ropelab"
        local kernel = rl.kernel { source = "__global__ void k(int *p) { *p = 1; }", name = "k" }
        kernel:launch({ grid = 1, block = 1 }, false)
        print(pcall(rl.sync))
        print(pcall(kernel.launch, kernel, { grid = 1, block = 1 }, false))
      ]]
      local result = support.ropelab({ "a.lua" }, { files = { ["a.lua"] = script } })
      assert.equal(2, support.count(result.stdout, "GPU fault"), result.stdout)
    end)
  end)
end)
