local helpers = require "kernel.helpers"
local refuses = require "support.refuses"
local rl = require "ropelab"
local support = require "support"

local compile, SCALE = helpers.compile, helpers.SCALE

describe("rl.kernel", function()
  if not helpers.has_compiler then
    it("says that the build has no CUDA", function()
      refuses("rl.kernel: this build has no CUDA", function()
        rl.kernel { source = SCALE, name = "scale" }
      end)
    end)
    pending "compiles kernels, but this build has no CUDA"
    return
  end

  it("learns types through typedefs, macros, qualifiers and templates", function()
    local source = [[
      #include <cstdint>
      #include <cuda_bf16.h>
      #include <cuda_fp16.h>
      #define INDEX std::int64_t
      typedef const __nv_bfloat16 *Input;
      enum class Mode : unsigned char { a };
      struct Shape { int sizes[3]; };
      namespace mine {
      template <class T, int N>
      __global__ void __launch_bounds__(N) k(Input __restrict__ x, /* a, b */ T *const y, INDEX n,
          Mode mode, bool flag, half h, const Shape shape, volatile float4 *v, void *any,
          half2 *pairs, size_t size, double) {}
      }
    ]]
    assert.equal(
      "mine::k<half, 64>(bf16* x, f16* y, i64 n, u8 mode, bool flag, f16 h, struct shape, "
        .. "f32x4* v, void* any, f16x2* pairs, u64 size, f64)",
      compile(source, "mine::k<half, 64>"):info().signature
    )
  end)

  it("learns the types of one byte, also from template arguments and defines", function()
    local source = [[
      #include <cuda_fp8.h>
      template <class T> __global__ void k(const T *a, OTHER *b, __nv_fp8x4_e4m3 *c,
          __nv_fp8x2_e5m2 *d, bool *e, int8_t *f, uint8_t *g, T h) {}
    ]]
    local kernel = compile(source, "k<__nv_fp8_e4m3>", { defines = { OTHER = "__nv_fp8_e5m2" } })
    assert.equal(
      "k<__nv_fp8_e4m3>(f8e4m3* a, f8e5m2* b, f8e4m3x4* c, f8e5m2x2* d, bool* e, i8* f, u8* g, "
        .. "f8e4m3 h)",
      kernel:info().signature
    )
  end)

  it("takes C linkage, no parameters, and definitions made by a macro", function()
    assert.equal("k()", compile('extern "C" __global__ void k(void) {}', "k"):info().signature)
    local source = "#define MAKE(name) __global__ void name(uint32_t *p, int n) {}\nMAKE(k)"
    assert.equal("k(u32*, i32)", compile(source, "k"):info().signature)
  end)

  it("lets the C headers and libcu++ be included together", function()
    local source = [[
      #include <stdint.h>
      #include <cuda/std/cstdint>
      #include <cuda_runtime.h>
      #include <math.h>
      #include <float.h>
      #include <climits>
      #include <stdio.h>
      #include <assert.h>
      __global__ void k(cuda::std::int64_t *p) { assert(p); printf("%f", M_PI); *p = INT64_MAX; }
      static_assert(INT_MAX == INT32_MAX && FLT_MAX > 1e38);
    ]]
    assert.equal("k(i64* p)", compile(source, "k"):info().signature)
  end)

  it("passes defines", function()
    local source = "static_assert(N == 4000000000 && ON && !OFF && X == 0.1);"
      .. "__global__ void k(T *p) {}"
    local defines = { N = 4e9, ON = true, OFF = false, X = 0.1, T = "unsigned int" }
    assert.equal("k(u32* p)", compile(source, "k", { defines = defines }):info().signature)
  end)

  it("cites the file and line of an error", function()
    local files = { ["a.cu"] = '#include "b.cuh"\n', ["b.cuh"] = "\n\nconst int x = oops;\n" }
    support.with_folder(files, function(folder)
      refuses(folder .. '/b.cuh:3: error: identifier "oops" is undefined', function()
        rl.kernel { file = folder .. "/a.cu", name = "k", arch = 90 }
      end)
    end)
  end)

  it("reports vector widths for the chosen kernel alone", function()
    local source = [[
      __device__ __noinline__ void put(float2 *y, float a) { *y = make_float2(a, a); }
      __global__ void wide(const float4 *__restrict__ x, float2 *y) {
          const float4 v = x[threadIdx.x];
          put(y, v.x + v.y + v.z + v.w);
      }
      __global__ void narrow(const short *x, short *y) {
          __shared__ short tile[100];
          tile[threadIdx.x] = x[threadIdx.x];
          __syncthreads();
          y[threadIdx.x] = tile[99 - threadIdx.x];
      }
    ]]
    local info = compile(source, "wide"):info()
    assert.same({ 128, 64, 0 }, { info.load_bits, info.store_bits, info.shared_bytes })
    for _, arch in ipairs { 80, 90 } do
      info = compile(source, "narrow", { arch = arch }):info()
      assert.same({ 16, 16, 200 }, { info.load_bits, info.store_bits, info.shared_bytes })
      assert.equal(arch, info.arch)
    end
    assert.matches("load_bits +16", tostring(info))
  end)

  it("reports spills", function()
    local source = [[
      __global__ void k(volatile float *x) {
          float kept[64];
          #pragma unroll
          for (int i = 0; i < 64; i++) kept[i] = x[i];
          #pragma unroll
          for (int i = 0; i < 64; i++) x[i] = kept[63 - i];
      }
    ]]
    local roomy = compile(source, "k"):info()
    local tight = compile(source, "k", { options = { "--maxrregcount=32" } }):info()
    assert.is_true(roomy.registers > 64 and tight.registers <= 32)
    assert.same({ 0, 0 }, { roomy.spill_bytes, roomy.stack_bytes })
    assert.is_true(tight.spill_bytes > 0 and tight.stack_bytes > 0)
  end)

  describe("given PTX or a cubin", function()
    local SIGNATURE = { "f32* x", "float*", "f32", "i32" }
    local original, bytes
    setup(function()
      original = compile('extern "C" ' .. SCALE, "scale")
      bytes = original._program.cubin
    end)

    it("takes the code or its path", function()
      support.with_folder({ ["k.ptx"] = original:ptx(), ["k.cubin"] = bytes }, function(folder)
        for _, options in ipairs {
          { ptx = original:ptx() },
          { ptx = folder .. "/k.ptx" },
          { cubin = bytes },
          { cubin = folder .. "/k.cubin" },
        } do
          options.name, options.signature, options.arch = "scale", SIGNATURE, "sm_90"
          local info = rl.kernel(options):info()
          assert.equal("scale(f32* x, f32*, f32, i32)", info.signature)
          assert.equal(original:info().registers, info.registers)
          assert.equal(options.ptx and 32, info.store_bits)
        end
      end)
    end)

    it("takes every name of a dtype in a signature", function()
      local signature = { "float8_e4m3fn* x", "f8e5m2*", "float32", "int32" }
      local info = rl.kernel({ cubin = bytes, name = "scale", signature = signature }):info()
      assert.equal("scale(f8e4m3* x, f8e5m2*, f32, i32)", info.signature)
    end)

    it("refuses a signature, a name or code that does not fit", function()
      for message, change in pairs {
        ["signature lists 1 parameters, but the kernel has 4"] = { signature = { "f32*" } },
        ["signature[4] is i64, but"] = { signature = { "f32*", "f32*", "f32", "i64" } },
        ["signature[1] must be one of"] = { signature = { "f33*" } },
        ['did you mean "scale"'] = { name = "scal" },
        ["cut off"] = { cubin = bytes:sub(1, -2) },
        ["the cubin is for sm_90"] = { arch = 80 },
      } do
        change.cubin, change.name = change.cubin or bytes, change.name or "scale"
        change.signature = change.signature or SIGNATURE
        refuses(message, function()
          rl.kernel(change)
        end)
      end
      refuses("ptx:3: ", function()
        rl.kernel {
          ptx = ".version 8.0\n.target sm_90\noops;",
          name = "k",
          signature = {},
          arch = 90,
        }
      end)
    end)
  end)

  it("refuses bad options", function()
    for message, options in pairs {
      ['did you mean "defines"'] = { define = {} },
      ["got file and source"] = { file = "a.cu" },
      ["signature does not go with source"] = { signature = {} },
      ["defines.N must be"] = { defines = { N = {} } },
      ["each key of defines"] = { defines = { "N" } },
      ["use include_dirs"] = { options = { "-I." } },
      ["--oops"] = { options = { "--oops" } },
      ["include_dirs[1] must be a folder"] = { include_dirs = { "/no/such/folder" } },
      ["arch must be"] = { arch = "hopper" },
      ["device must be a GPU"] = { device = "cpu" },
      ['name "other" must be one __global__ function'] = { name = "other" },
    } do
      options.source, options.name = SCALE, options.name or "scale"
      options.arch = options.arch or 90
      refuses(message, function()
        rl.kernel(options)
      end)
    end
  end)

  it("asks for arch where there is no GPU", function()
    local script = 'require("ropelab").kernel { source = "__global__ void k() {}", name = "k" }'
    local options = { files = { ["a.lua"] = script }, env = support.without_gpu() }
    assert.matches("pass arch", support.ropelab({ "a.lua" }, options).stderr)
  end)
end)
