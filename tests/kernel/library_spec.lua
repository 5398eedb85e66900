local ffi = require "ffi"
local helpers = require "kernel.helpers"
local refuses = require "support.refuses"
local rl = require "ropelab"
local support = require "support"

local CPU = { device = "cpu" }

local SOURCE = [[
#include <cassert>
#include <cstdint>
#include <cstdlib>
#include <cuda_bf16.h>
#include <stdexcept>
#include <string>
enum class Mode : unsigned char { plain, doubled };
struct Mixed { float a[2]; int b; };
struct Large { double a; Mixed inner; int64_t c; };
__global__ void fill(float *y) { *y = 1; }
namespace demo {
void scale(float *y, const float *x, float factor, Mode mode, size_t n, cudaStream_t stream) {
    for (size_t i = 0; i < n; i++) y[i] = x[i] * factor * (mode == Mode::doubled ? 2 : 1);
}
}
extern "C" double mix(int8_t a, Mixed m, __nv_bfloat16 h, dim3 d, Large l, const float &r, bool b) {
    return a + m.a[1] + m.b + float(h) + d.z + l.inner.b + l.c + r + b;
}
void count(int &calls) { static int so_far; calls = ++so_far; }
int twice(int n) { return 2 * n; }
float twice(float x) { return 2 * x; }
uint64_t large() { return UINT64_MAX; }
cudaError_t status(int code) { return (cudaError_t)code; }
static int hidden(int n) { return n + 1; }
template <class T> T first(const T *x) { return *x; }
void takes_text(std::string text) {}
void launch(float *y) { fill<<<1, 1>>>(y); }
void fail(int how) {
    assert(how != 1);
    if (how == 2) exit(3);
    if (how == 3) abort();
    if (how == 4) throw std::runtime_error("too wide");
}
__device__ float on_device(float x) { return x; }
namespace project { int elsewhere(int); }
int maybe_elsewhere(int n) { return n < 0 ? project::elsewhere(n) : n; }
int main() { abort(); }
]]

describe("rl.library", function()
  it("refuses bad options", function()
    for message, options in pairs {
      ["expected one of file and source"] = { file = "a.cu" },
      ['did you mean "libraries"'] = { librarys = {} },
      ["libraries[1] must be a name"] = { libraries = { "a; b" } },
      ["use libraries"] = { options = { "-lcublas" } },
      ["the default stream becomes"] = { options = { "--default-stream=per-thread" } },
    } do
      options.source, options.arch = "int a;", 90
      refuses(message, function()
        rl.library(options)
      end)
    end
  end)

  it("loads a shared library, and the new one after it is built again", function()
    local source = [[
      struct CUstream_st;
      namespace demo { void add(float *y, int n, CUstream_st *) { y[0] += n * STEP; } }
      extern "C" float get(const float *x) { return *x; }
    ]]
    support.with_folder({ ["a.cpp"] = source }, function(folder)
      local y, path = rl.zeros({ 1 }, CPU), folder .. "/a.so"
      for step, want in ipairs { 5, 15 } do
        local words =
          { "c++", "-shared", "-fPIC", "-DSTEP=" .. step, folder .. "/a.cpp", "-o", path }
        assert.equal(0, support.execute(words).status)
        local library = rl.library { file = path }
        assert.equal("demo::add(f32*, i32, stream)", library:signature "demo::add")
        library:get "demo::add"(y, 5)
        assert.equal(want, library:get("get", { signature = { "f32*" }, returns = "f32" })(y))
        refuses("give a signature", function()
          library:get "get"
        end)
      end
    end)
  end)

  if not helpers.has_compiler then
    pending "builds files, but this build has no CUDA"
    return
  end

  describe("given a program", function()
    local library
    setup(function()
      library = rl.library { source = SOURCE, functions = { "hidden", "first<double>" }, arch = 90 }
    end)

    it("calls a function with tensors, and with or without its stream", function()
      assert.equal(
        "demo::scale(f32* y, f32* x, f32 factor, u8 mode, u64 n, stream stream)",
        library:signature "demo::scale"
      )
      local scale, x, y = library:get "demo::scale", rl.randn({ 9 }, CPU), rl.zeros({ 9 }, CPU)
      scale(y, x, 4, 0, 9)
      assert.same((4 * x):totable(), y:totable())
      scale(y, x, 4, 1, 9, false)
      assert.same((8 * x):totable(), y:totable())
    end)

    it("passes every kind of value, and gives the result", function()
      local mixed = ffi.typeof "struct { float a[2]; int b; }"
      local large = ffi.typeof("struct { double a; $ inner; int64_t c; }", mixed)
      local m, l = mixed({ 0, 2 }, 4), large(0, { { 0, 0 }, 32 }, 64)
      assert.equal(509, library:get "mix"(-1, m, 8, ffi.new("int[3]", 0, 0, 16), l, 383, true))
      assert.equal(6, library:get "twice(int)"(3))
      assert.equal(0.5, library:get "twice(float)"(0.25))
      assert.is_true(library:get "large"() == ffi.cast("uint64_t", 0) - 1)
      assert.equal(2, library:get "hidden"(1))
      assert.equal("hidden(i32 n) -> i32", library:signature "hidden")
      assert.equal("first<double>(f64* x) -> f64", library:signature "first<double>")
      assert.equal(
        0.1,
        library:get "first<double>"(rl.full({ 1 }, 0.1, { dtype = "f64", device = "cpu" }))
      )
      local calls = ffi.new "int[1]"
      library:get "count"(calls)
      library:get "count"(calls)
      assert.equal(2, calls[0])
    end)

    it("refuses arguments that do not fit", function()
      local x, scale = rl.zeros({ 2, 2 }, CPU), library:get "demo::scale"
      for message, arguments in pairs {
        ["takes 6 arguments, or 5 without the stream, got 1"] = { x },
        ["(f32* x) cannot take a tensor of f16"] = { x, x:to { dtype = "f16" }, 1, 0, 1 },
        ["argument 2 (f32* x) is not contiguous"] = { x, x:transpose(1, 2), 1, 0, 1 },
        ["(f32* y) must be a tensor"] = { ffi.cast("int64_t", 1), x, 1, 0, 1 },
        ["argument 4 (u8 mode) must be an integer from 0 to 255"] = { x, x, 1, 256, 1 },
        ["argument 6 (stream stream) must be rl.stream()"] = { x, x, 1, 0, 1, 0 },
      } do
        refuses(message, function()
          scale(unpack(arguments))
        end)
      end
      library:get("demo::scale", { strided = true })(x, x:transpose(1, 2), 1, 0, 1)
      refuses("launch: it launches a kernel, but its tensors are on cpu", function()
        library:get "launch"(x)
      end)
    end)

    it("says why a name cannot be called", function()
      for name, message in pairs {
        scale = "there are:\n  demo::scale\n",
        main = 'there is no function "main"',
        ["first<float>"] = "instance, in functions",
        twice = "name one of:\n  twice(float)\n  twice(int)",
        fill = "rl.kernel",
        on_device = 'there is no function "on_device"',
        takes_text = "parameter 1 is string, which is not plain data",
      } do
        refuses(message, function()
          library:get(name)
        end)
      end
    end)

    it("minds a function that nothing defines only when it is called", function()
      assert.equal(3, library:get "maybe_elsewhere"(3))
      refuses("it calls project::elsewhere, which nothing defines; add its library", function()
        library:get "maybe_elsewhere"(-1)
      end)
    end)

    it("turns what would end the process into an error", function()
      local fail = library:get "fail"
      local endings = { "assert(how != 1) failed at source:29", "exit(3)", "abort()" }
      -- AddressSanitizer cannot follow an exception unless C++ was there from the start.
      endings[4] = not support.sanitized and "it threw an exception: too wide" or nil
      for how, message in ipairs(endings) do
        refuses(message, function()
          fail(how)
        end)
      end
      assert.equal(0, library:get "status"(0))
      refuses("status: it returned CUDA error 9", function()
        library:get "status"(9)
      end)
    end)
  end)

  it("gives the new code after an edit, and leaves the old as it was", function()
    local source = '#include "start.h"\ninline int &n() { static int n = START; return n; }\n'
      .. "int next() { return n()++; }"
    support.with_folder({ ["a.cu"] = source }, function(folder)
      local function load(start)
        support.write(folder .. "/start.h", start)
        return rl.library({ file = folder .. "/a.cu", arch = 90 }):get "next"
      end
      local old, new = load "#define START 10", load "#define START 20"
      assert.same({ 10, 20, 11 }, { old(), new(), old() })
      assert.equal(21, load "#define START 20"())
      support.write(folder .. "/start.h", "int absent(), early = absent();\n#define START 0")
      refuses("uses absent, which nothing defines; add its library to libraries", function()
        rl.library { file = folder .. "/a.cu", arch = 90 }
      end)
    end)
  end)
end)
