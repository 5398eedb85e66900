local helpers = require "kernel.helpers"
local lfs = require "lfs"
local refuses = require "support.refuses"
local rl = require "ropelab"
local support = require "support"

local PROGRAM = [[
#include <cstdlib>
#include "common.h"
namespace demo {
namespace {
template <class T, int N>
static __global__ void __launch_bounds__(256) scale(const T *x, T *y, Shape shape, int64_t n) {
    if (threadIdx.x < n) y[threadIdx.x] = std::cos(float(x[threadIdx.x])) * N * shape.sizes[1];
}
}
// __global__ void commented(int n) {}
__global__ void clear(float *y) { *y = 0; }
}
int main() { demo::clear<<<1, 1>>>(nullptr); std::abort(); }
]]

local COMMON = "\239\187\191#include <cstdint>\r\n#include <cmath>\r\n"
  .. "struct Shape { int sizes[3]; };\r\n"

describe("a whole file", function()
  if not helpers.has_compiler then
    pending "is compiled by nvcc, but this build has no CUDA"
    return
  end

  it("gives a kernel by its source name, wherever the files are", function()
    support.with_folder({}, function(folder)
      folder = folder .. "/a b $(exit 1) `x`,'y"
      assert(lfs.mkdir(folder) and lfs.mkdir(folder .. "/include"))
      support.write(folder .. "/main.cu", PROGRAM)
      support.write(folder .. "/include/common.h", COMMON)
      local options = { file = folder .. "/main.cu", name = "demo::scale<float, 8>", arch = 90 }
      options.include_dirs = { folder .. "/include" }
      local info = rl.kernel(options):info()
      assert.equal("demo::scale<float, 8>(f32* x, f32* y, struct shape, i64 n)", info.signature)
      assert.same({ "nvcc", false, 0 }, { info.compiler, info.cached, info.spill_bytes })
      assert.same({ [32] = 1 }, info.stores)
      assert.is_true(rl.kernel(options):info().cached)
      options.name = "scal"
      refuses("its kernels are:\n  demo::scale<class T, int N>\n  demo::clear", function()
        rl.kernel(options)
      end)
    end)
  end)

  it("is compiled again when a header changes that only the compiler can find", function()
    support.with_folder({ ["type.h"] = "typedef float T;" }, function(folder)
      local source = "#include HEADER\n__global__ void k(T *p) {}"
      local function info()
        local defines = { HEADER = ('"%s/type.h"'):format(folder) }
        return helpers.compile(source, "k", { compiler = "nvcc", defines = defines }):info()
      end
      assert.equal("k(f32* p)", info().signature)
      assert.is_true(info().cached)
      support.write(folder .. "/type.h", "typedef int   T;")
      assert.equal("k(i32* p)", info().signature)
    end)
  end)

  it("stays with NVRTC if that can take it, after a byte-order mark too", function()
    assert.equal("nvrtc", helpers.compile("\239\187\191" .. helpers.SCALE, "scale"):info().compiler)
  end)

  it("gets one short error for a missing header, and few of many errors", function()
    local function failure(source, options)
      local ok, message = pcall(helpers.compile, source, "k", options)
      assert.is_false(ok)
      return message
    end
    local missing = failure '#include <vector>\n#include "absent.h"'
    assert.matches('source:2: the header "absent.h" was not found; [^\n]*include_dirs$', missing)
    assert.matches('compiler = "nvcc"', failure("#include <vector>", { compiler = "nvrtc" }))
    local many = failure(("static_assert(false);\n"):rep(40), { compiler = "nvrtc" })
    assert.matches("source:1: error.*and 37 more$", many)
    assert.matches("to a shell", failure(" ", { compiler = "nvcc", options = { "-DA=$(id)" } }))
    assert.matches("compiler must be one of nvcc, nvrtc", failure(" ", { compiler = "gcc" }))
    assert.matches("not UTF%-16", failure "\255\254a\0")
  end)

  it("gets the assembler's error, and not that of a header which only NVRTC lacks", function()
    local source = "#include <alloca.h>\n"
      .. "__global__ void k(int *p) { __shared__ int s[99999]; s[*p] = 1; p[2] = s[p[1]]; }"
    refuses("does not compile:\nptxas error", function()
      helpers.compile(source, "k")
    end)
  end)

  it("gives an overloaded kernel by its parameters", function()
    local source = "__global__ void k(float *y) {}\n__global__ void k(int *at, int n) {}"
    refuses("its kernels are:\n  k(float *y)\n  k(int *at, int n)", function()
      helpers.compile(source, "k")
    end)
    for name, compiler in pairs { ["k(int *, int)"] = "nvrtc", ["k(int *at, int n)"] = "nvcc" } do
      local info = helpers.compile(source, name, { compiler = compiler }):info()
      assert.equal("k(i32* at, i32 n)", info.signature)
    end
  end)

  it("may have Hopper's own instructions, and is told to ask for them", function()
    local source = '__global__ void k() { asm volatile("wgmma.fence.sync.aligned;"); }'
    assert.equal(90, helpers.compile(source, "k", { compiler = "nvcc", arch = "90a" }):info().arch)
    refuses('pass arch = "sm_90a"', function()
      helpers.compile(source, "k")
    end)
  end)

  it("runs #cuda", function()
    support.with_folder({ ["main.cu"] = PROGRAM, ["common.h"] = COMMON }, function(folder)
      local kernel = rl.kernel { file = folder .. "/main.cu", name = "demo::scale<float, 8>" }
      local x, y = rl.zeros({ 2 }, { device = "cuda" }), rl.zeros({ 2 }, { device = "cuda" })
      kernel:launch({ grid = 1, block = 2 }, x, y, require("ffi").new("int[3]", 1, 2, 3), 2)
      assert.same({ 16, 16 }, y:totable())
    end)
  end)
end)

describe("compiled code", function()
  if not helpers.has_compiler then
    pending "is read, but this build has no CUDA"
    return
  end

  local original
  setup(function()
    original = helpers.compile(
      [[
      #include <cuda_fp16.h>
      struct Shape { int sizes[3]; };
      namespace demo {
      template <class T, unsigned N> __global__ void k(const T *__restrict__ x, float4 *y, Shape s,
          const long *at, unsigned char u, bool b, T t, Shape *p, void **list) {
          y->x = x[*at] + x[N];
      }
      }
      __global__ void twice(int) {}
      __global__ void twice(const float *) {}
      extern "C" __global__ void plain(int *p) { atomicAdd(p, 1); }
      ]],
      "demo::k<half, 8>"
    )
  end)

  it("needs no signature where its symbols are mangled", function()
    local want = "demo::k<half, 8>(f16*, f32x4*, struct, i64*, u8, bool, f16, struct*, u64*)"
    for kind, code in pairs { ptx = original:ptx(), cubin = original._program.cubin } do
      local function load(name)
        return rl.kernel { [kind] = code, name = name, arch = 90 }
      end
      assert.equal(want, load("demo::k<half, 8>"):info().signature)
      assert.matches("(f32*)", load("twice(const float *)"):info().signature, 1, true)
      for name, message in pairs {
        twice = "name one of:\n  twice(float const*)\n  twice(int)",
        ["demo::k"] = "\n  demo::k<__half, 8u>\n  plain\n  twice",
        plain = "give a signature",
      } do
        refuses(message, function()
          load(name)
        end)
      end
    end
  end)

  it("lists its accesses by width", function()
    assert.same({ [16] = 2, [64] = 1 }, original:info().loads)
    assert.matches(
      "loads +1 of 64 bits, 2 of 16 bits\n +stores +1 of 32",
      tostring(original:info())
    )
  end)

  it("gives the machine code of one kernel", function()
    if not require("ropelab.kernel.tools").find("", "nvdisasm") then
      refuses("kernel:sass: this needs nvdisasm", function()
        original:sass()
      end)
      pending "needs nvdisasm"
    end
    assert.matches("LDG%.E%.U16", original:sass())
    assert.not_matches("plain", original:sass())
  end)
end)
