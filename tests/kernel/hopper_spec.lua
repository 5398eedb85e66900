local ffi = require "ffi"
local helpers = require "kernel.helpers"
local refuses = require "support.refuses"
local rl = require "ropelab"
local storage = require "ropelab.tensor.storage"
local variables = require "ropelab.kernel.variables"

local CPU, GPU, ONE = { device = "cpu" }, { device = "cuda" }, { grid = 1, block = 1 }

local VARIABLES = [[
__constant__ float weights[2];
__constant__ float gain = 1;
namespace demo { __device__ int shift; }
__device__ bool negate;
struct Pair { int a, b; };
__constant__ Pair pair;
__global__ void k(float *y) { *y = (negate ? -gain : gain) * weights[1] + demo::shift + pair.b; }
]]

-- Copies the box at (top, left) of a matrix of floats, which has 2 x 4 of them.
local BOX = [[
struct alignas(64) Map { char bytes[128]; };
__global__ void k(const __grid_constant__ Map map, float *y, int top, int left) {
    __shared__ alignas(128) float box[8];
    __shared__ unsigned long long arrived;
    const unsigned barrier = __cvta_generic_to_shared(&arrived), to = __cvta_generic_to_shared(box);
    asm volatile("{ .reg .pred p; mbarrier.init.shared::cta.b64 [%0], 1;"
        "fence.proxy.async.shared::cta; mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], 32;"
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%1], [%2, {%3, %4}], [%0];"
        "AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], 0; @!p bra AGAIN; }"
        :: "r"(barrier), "r"(to), "l"(&map), "r"(left), "r"(top) : "memory");
    for (int i = 0; i < 8; i++) y[i] = box[i];
}
]]

local LAUNCHES = [[
#include <cooperative_groups.h>
namespace cg = cooperative_groups;
__global__ void cluster_size(float *y) { *y = cg::this_cluster().num_blocks(); }
__global__ void count_blocks(float *y) {
    atomicAdd(y, 1);
    cg::this_grid().sync();
    if (blockIdx.x == 0) y[1] = y[0];
}
__global__ void step(float *y) {
    asm volatile("griddepcontrol.launch_dependents; griddepcontrol.wait;" ::: "memory");
    *y += 1;
}
]]

local function need_hopper()
  if rl.devices()[2].arch < 90 then
    pending "needs sm_90"
  end
end

describe("rl.tensor_map", function()
  it("follows its tensor into the copies of a timing's args", function()
    local x = rl.randn({ 6, 12 }, CPU):narrow(2, 5, 7)
    local copy = storage.replicate { rl.tensor_map(x, { box = { 2, 4 }, swizzle_bytes = 32 }) }
    assert.same({ x:totable(), { 2, 4 } }, { copy[1].tensor:totable(), copy[1].box })
    assert.not_equal(storage.identity(x), storage.identity(copy[1].tensor))
  end)

  it("names the rule that a tensor or an option breaks", function()
    local x = rl.zeros({ 8, 64 }, CPU)
    for message, case in pairs {
      ["box must be a list of 2 sizes"] = { x, { box = { 4 } } },
      ["must be from 1 to 256, got 257"] = { x, { box = { 257, 4 } } },
      ["a multiple of 16 bytes, got 12 bytes"] = { x, { box = { 1, 3 } } },
      ["256 bytes, must be within swizzle_bytes"] = { x, { box = { 1, 64 }, swizzle_bytes = 128 } },
      ["swizzle_bytes must be 0, 32"] = { x, { box = { 1, 4 }, swizzle_bytes = 16 } },
      ["l2_promotion_bytes must be"] = { x, { box = { 1, 4 }, l2_promotion_bytes = 32 } },
      ["fill_nan needs a float"] = { x:to { dtype = "i32" }, { box = { 1, 4 }, fill_nan = true } },
      ["must start at a multiple of 16"] = { x:narrow(2, 2, 4), { box = { 1, 4 } } },
      ["must have a stride of 1, got 64"] = { x:transpose(1, 2), { box = { 1, 4 } } },
      ["got 28 bytes; pad the rows"] = { rl.zeros({ 2, 7 }, CPU), { box = { 1, 4 } } },
      ["an empty tensor"] = { rl.zeros({ 0, 4 }, CPU), { box = { 1, 4 } } },
      ["from 1 to 5 dimensions"] = { x:view { 1, 1, 1, 1, 8, 64 }, { box = { 1, 1, 1, 1, 1, 4 } } },
      ["the tensor must be a tensor"] = { {}, { box = { 4 } } },
    } do
      refuses(message, function()
        rl.tensor_map(unpack(case))
      end)
    end
  end)
end)

describe("Hopper's kernels", function()
  if not helpers.has_compiler then
    pending "compile, but this build has no CUDA"
    return
  end

  it("take a map only for a struct of its size, and only of a tensor on a GPU", function()
    local x = rl.zeros({ 4, 4 }, CPU)
    local kernel, map = helpers.compile(BOX, "k"), rl.tensor_map(x, { box = { 2, 4 } })
    refuses("kernel:launch: argument 1 (struct map): ", function()
      kernel:launch(ONE, map, x, 0, 0)
    end)
    refuses("must be a tensor map, or an FFI struct or array of 128 bytes, got a tensor", function()
      kernel:launch(ONE, x, x, 0, 0)
    end)
    refuses("argument 2 (f32* y) is a pointer, and a tensor map goes only by value", function()
      kernel:launch(ONE, ffi.new "char[128]", map, 0, 0)
    end)
  end)

  it("have their launch options checked", function()
    local kernel = helpers.compile(LAUNCHES, "step")
    for message, options in pairs {
      ["grid[2], 3, must be a multiple of cluster[2], 2"] = { cluster = { 2, 2 } },
      ["cluster[1] must be an integer from 1 to 16"] = { cluster = 0 },
      ["at most 16 blocks, got 24"] = { cluster = { 8, 3 } },
      ["cooperative must be true or false"] = { cooperative = 1 },
      ["overlap must be true or false"] = { overlap = "yes" },
    } do
      options.grid, options.block = { 8, 3 }, 1
      refuses(message, function()
        kernel:launch(options, false)
      end)
    end
  end)

  it("have the values of their variables checked, and turned into bytes", function()
    local kernel = helpers.compile(VARIABLES, "k")
    for _, case in ipairs {
      { "gain", 2.5, "f32", { 2.5 } },
      { "demo::shift", -3, "i32", { -3 } },
      { "negate", true, "u8", { 1 } },
      { "pair", ffi.new("struct { int a, b; }", 4, 5), "i32", { 4, 5 } },
      { "pair", ffi.new("int[?]", 2, 6), "i32", { 6, 6 } },
      { "pair", ffi.cast("void *", 8), "i64", { 8 } },
      { "pair", ffi.cast("int64_t", -9), "i64", { -9 } },
    } do
      local _, bytes = variables.read("", kernel._program, case[1], case[2])
      assert.same(case[4], bytes:bitcast(case[3]):totable())
    end
    for message, case in pairs {
      ["There are:\n  weights\n  demo::shift\n  gain\n  negate\n  pair"] = { "weight", 1 },
      ["weights has 8 bytes, got 12"] = { "weights", rl.zeros({ 3 }, CPU) },
      ["the value of weights must be a tensor or FFI data"] = { "weights", 1 },
      ["must be an integer"] = { "demo::shift", 0.5 },
      ["value must be a tensor, a number, a boolean or FFI data"] = { "pair", {} },
      ["gain has 4 bytes, got 8"] = { "gain", ffi.cast("int64_t", 8) },
    } do
      refuses(message, function()
        kernel:set(unpack(case))
      end)
    end
  end)

  describe("on a GPU #cuda", function()
    for _, compiler in ipairs { "nvrtc", "nvcc" } do
      it("have their variables set, in order with launches, under " .. compiler, function()
        local kernel = rl.kernel { source = VARIABLES, name = "k", compiler = compiler }
        local y = rl.zeros({ 2 }, GPU)
        kernel:set("weights", rl.tensor({ 1, 10 }, CPU))
        kernel:set("gain", 2)
        kernel:set("negate", true)
        kernel:set("demo::shift", -3)
        kernel:set("pair", ffi.new("int[2]", 0, 100))
        kernel:launch(ONE, y)
        kernel:set("weights", rl.tensor({ 1, 20 }, GPU))
        kernel:launch(ONE, y:narrow(1, 2, 1))
        assert.same({ 77, 57 }, y:totable())
      end)
    end

    it("read a box through a map of a view, with zeros outside", function()
      need_hopper()
      local x = rl.tensor({ { 1, 2, 3, 4 }, { 5, 6, 7, 8 }, { 9, 10, 11, 12 } }, GPU)
        :narrow(2, 1, 3)
      local y = rl.zeros({ 8 }, GPU)
      rl.kernel({ source = BOX, name = "k" })
        :launch(ONE, rl.tensor_map(x, { box = { 2, 4 } }), y, 1, 0)
      assert.same({ 5, 6, 7, 0, 9, 10, 11, 0 }, y:totable())
    end)

    it("are timed with a map in args, on each copy of its tensor", function()
      need_hopper()
      local kernel, seen, count = rl.kernel { source = BOX, name = "k" }, {}, 0
      local map = rl.tensor_map(rl.randn({ 2048, 2048 }, GPU), { box = { 2, 4 } })
      rl.bench(function(x, y)
        local identity = storage.identity(x.tensor)
        count, seen[identity] = count + (seen[identity] and 0 or 1), true
        kernel:launch(ONE, x, y, 0, 0)
      end, { args = { map, rl.zeros({ 8 }, GPU) }, budget_us = 2e4 })
      assert.is_true(count > 2)
    end)

    for name, case in pairs {
      cluster_size = { { grid = { 4, 2 }, block = 1, cluster = { 2, 2 } }, 1, { 4, 0 } },
      count_blocks = { { grid = 8, block = 1, cooperative = true }, 1, { 8, 8 } },
      step = { { grid = 1, block = 1, overlap = true }, 100, { 100, 0 } },
    } do
      it(name .. " runs with its launch option, also in a graph and behind the gate", function()
        need_hopper()
        local kernel, y = rl.kernel { source = LAUNCHES, name = name }, rl.zeros({ 2 }, GPU)
        local function launch(out)
          kernel:launch(case[1], out)
        end
        for _ = 1, case[2] do
          launch(y)
        end
        assert.same(case[3], y:totable())
        for _, mode in ipairs { "graph", "cold" } do
          assert.is_true(
            rl.bench(launch, { args = { y }, mode = mode, budget_us = 2e4 }).median_us > 0
          )
        end
      end)
    end

    it("refuse a cooperative grid that does not fit at once", function()
      need_hopper()
      local kernel = rl.kernel { source = LAUNCHES, name = "count_blocks" }
      refuses("must fit on the GPU at once", function()
        kernel:launch({ grid = 2 ^ 20, block = 1, cooperative = true }, false)
      end)
    end)
  end)
end)
