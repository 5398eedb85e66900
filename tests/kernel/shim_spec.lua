-- Where a launcher's work goes: against a stand-in for CUDA that takes notes, and on a GPU.
local ffi = require "ffi"
local helpers = require "kernel.helpers"
local refuses = require "support.refuses"
local rl = require "ropelab"
local support = require "support"

local LAUNCHERS = [[
#include <cublas_v2.h>
__global__ void add(float *y, const float *x, int n) {
    const int i = blockIdx.x * 256 + threadIdx.x;
    if (i < n) y[i] += x[i];
}
static int blocks(int n) { return (n + 255) / 256; }
static cublasHandle_t handle() {
    static cublasHandle_t made;
    if (!made) cublasCreate(&made);
    return made;
}

// Each leaves 2 x in y.
void several(float *y, const float *x, int n) {
    cudaMemset(y, 0, n * sizeof *y);
    add<<<blocks(n), 256>>>(y, x, n);
    add<<<blocks(n), 256, 0, cudaStreamPerThread>>>(y, x, n);
}
void given(float *y, const float *x, int n, cudaStream_t stream) {
    cudaMemcpyAsync(y, x, n * sizeof *y, cudaMemcpyDeviceToDevice, stream);
    cudaLaunchConfig_t config = {dim3(blocks(n)), dim3(256), 0, stream};
    cudaLaunchKernelEx(&config, add, y, x, n);
}
void blas(float *y, const float *x, int n) {
    const float one = 1;
    cudaMemcpy(y, x, n * sizeof *y, cudaMemcpyDeviceToDevice);
    cublasSaxpy(handle(), n, &one, x, 1, y, 1);
}
void waits(float *y, const float *x, int n) {
    several(y, x, n);
    if (cudaDeviceSynchronize() != cudaSuccess) exit(1);
}
void reads(float *y, const float *x, int n) {
    float first;
    several(y, x, n);
    cudaMemcpyAsync(&first, y, sizeof first, cudaMemcpyDeviceToHost);
}
void blas_waits(float *y, const float *x, int n) {
    float sum;
    several(y, x, n);
    cublasSasum(handle(), n, y, 1, &sum);
}

void too_wide(float *y) { add<<<1, 2048>>>(y, y, 0); }
]]

-- Small addresses count as the GPU's, and ropelab's stream is 0x77.
local STAND_IN = [[
#include <stdio.h>
#include <string.h>
struct Dim { unsigned x, y, z; };
struct Config { Dim grid, block; size_t shared; void *stream; };
static char notes[512];
static int error;
static int note(const char *what, void *stream) {
    sprintf(notes + strlen(notes), "%s %zx; ", what, (size_t)stream);
    return 0;
}
extern "C" {
void take_notes(char *to) { strcpy(to, notes), *notes = 0; }
int own_stream(int, void **stream) { return *stream = (void *)0x77, 0; }
void note_wait(const char *cause) { note(cause, 0); }
int cudaGetDevice(int *device) { return *device = 0; }
int cudaPointerGetAttributes(int *type, void *p) { return *type = (size_t)p < 4096 ? 2 : 0, 0; }
int __cudaPushCallConfiguration(Dim, Dim block, size_t, void *s) {
    return error = block.x > 1024, note("launch", s), 1;
}
int cudaGetLastError() { const int last = error; return error = 0, last; }
const char *cudaGetErrorString(int) { return "invalid argument"; }
int cudaLaunchKernelExC(Config *config) { return note("launch", config->stream); }
int cudaMemsetAsync(void *, int, size_t, void *s) { return note("set", s); }
int cudaMemcpyAsync(void *, void *, size_t, int, void *s) { return note("copy", s); }
int cublasSetStream_v2(void *, void *s) { return note("cublas", s); }
#define IDLE(name) int name() { return 0; }
IDLE(__cudaRegisterFatBinary) IDLE(__cudaRegisterFatBinaryEnd) IDLE(__cudaRegisterFunction)
IDLE(__cudaUnregisterFatBinary) IDLE(cudaDeviceSynchronize) IDLE(cublasCreate_v2)
IDLE(cublasSaxpy_v2)
}
]]

describe("a launcher", function()
  if not helpers.has_compiler then
    pending "is built, but this build has no CUDA"
    return
  end

  it("has its default stream replaced, and its waits and failed launches noticed", function()
    support.with_folder({ ["cuda.cpp"] = STAND_IN }, function(folder)
      local path = folder .. "/stand_in.so"
      local words = { "c++", "-shared", "-fPIC", folder .. "/cuda.cpp", "-o", path }
      assert.equal(0, support.execute(words).status)
      local library = rl.library {
        source = LAUNCHERS,
        arch = 90,
        libraries = { path, "cublas" },
        options = {
          "-cudart=shared",
          "-Drl_device_stream=own_stream",
          "-Drl_host_launcher_wait=note_wait",
        },
      }
      local take_notes = rl.library({ file = path }):get("take_notes", { signature = { "i8*" } })
      local address, notes = ffi.cast("void *", 16), ffi.new "char[512]"
      local several = "set 77; launch 77; launch 77; "
      for _, case in ipairs {
        { "several", several },
        { "given", "copy 77; launch 77; ", ffi.cast("void *", 0) },
        { "given", "copy 55; launch 55; ", ffi.cast("void *", 0x55) },
        { "blas", "copy 77; cublas 77; " },
        { "waits", several .. "cudaDeviceSynchronize 0; " },
        { "reads", several .. "cudaMemcpyAsync to pageable memory 0; copy 77; " },
      } do
        library:get(case[1])(address, address, 1, unpack(case, 3))
        take_notes(notes)
        assert.equal(case[2], ffi.string(notes), case[1])
      end
      refuses("too_wide: a launch failed: invalid argument", function()
        library:get "too_wide"(address)
      end)
    end)
  end)

  describe("on a GPU #cuda", function()
    local N, GPU = 2 ^ 22, { device = "cuda" }
    local library
    setup(function()
      library = rl.library { source = LAUNCHERS, libraries = { "cublas" } }
    end)

    local function time(name, mode)
      local launch = library:get(name)
      return rl.bench(function(y, x)
        launch(y, x, N)
      end, {
        args = { rl.empty({ N }, GPU), rl.randn({ N }, GPU) },
        mode = mode,
        budget_us = 2e4,
      })
    end

    for _, name in ipairs { "several", "given", "blas" } do
      it(name .. " conforms, and is tuned", function()
        local launch = library:get(name)
        local double = rl.operator {
          name = "double",
          params = { n = N },
          inputs = function(p)
            return { x = { p.n } }
          end,
          outputs = function(p)
            return { y = { p.n } }
          end,
          reference = function(t)
            return { y = t.x + t.x }
          end,
        }
        double:register(name, {
          run = function(t, p)
            launch(t.y, t.x, p.n)
          end,
        })
        assert.conforms(double, name, { device = "cuda", cases = 30 })
        local case = double:case { impls = { name } }
        local tuned =
          rl.tune { space = { unused = { 1, 2 } }, case = case, device = "cuda", budget_us = 2e4 }
        assert.matches("2 trials, 0 rejected", tostring(tuned))
      end)

      for _, mode in ipairs { "steady", "graph", "cold", "warm", "host", "wall" } do
        it(("%s is timed in mode %s"):format(name, mode), function()
          -- No GPU moves these 80 MB in 2 us, so less would mean that work went unseen.
          assert.is_true(time(name, mode).median_us > (mode == "host" and 0 or 2))
        end)
      end
    end

    for _, name in ipairs { "waits", "reads", "blas_waits" } do
      it(name .. " is refused in a graph, and then timed outside one", function()
        for _, mode in ipairs { "steady", "graph" } do
          assert.error_matches(function()
            time(name, mode)
          end, name .. ": it waits for the GPU")
        end
        assert.is_true(time(name, "wall").median_us > 2)
      end)
    end

    it("does not wait for the gate's time-out", function()
      assert.matches("host_bound", table.concat(time("waits", "cold").warnings, " "))
    end)

    it("reports a launch that fails, and refuses tensors on two devices", function()
      local y = rl.zeros({ 1 }, GPU)
      refuses("too_wide: a launch failed", function()
        library:get "too_wide"(y)
      end)
      refuses("must be on cuda:0, got a tensor on cpu", function()
        library:get "several"(y, rl.zeros({ 1 }, { device = "cpu" }), 1)
      end)
    end)
  end)
end)
