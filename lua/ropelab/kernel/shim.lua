-- The C++ that is linked into each library that ropelab builds. The linker's --wrap sends the
-- library's calls of CUDA through it, and it puts ropelab's stream in place of the default one.
--
-- A call that is not listed stays on the legacy default stream. That is ordered with ropelab's, and
-- CUDA refuses it during a capture, so such a call is right or an error but is never left untimed.
local shim = {}

local RUNTIME = [[
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <type_traits>

// From the executable: ropelab.h, and src/host/launcher.c.
extern "C" int rl_device_stream(int device, void **stream);
extern "C" void rl_host_launcher_leave(const char *reason);
extern "C" void rl_host_launcher_wait(const char *cause);
extern "C" void rl_host_launcher_launch(const char *(*launch_error)());

#define WRAP(name, ...) \
    extern "C" decltype(name) __real_##name, __wrap_##name; \
    extern "C" auto __wrap_##name(__VA_ARGS__) -> decltype(result_of(name))
template <class Result, class... Parameters> Result result_of(Result (*)(Parameters...));

static cudaStream_t ours(cudaStream_t stream) {
    int device;
    void *own;
    const bool is_default = !stream || stream == cudaStreamLegacy || stream == cudaStreamPerThread;
    if (is_default && cudaGetDevice(&device) == cudaSuccess && rl_device_stream(device, &own) == 0)
        return (cudaStream_t)own;
    return stream;
}

static const char *launch_error() {
    const cudaError_t error = cudaGetLastError();
    return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

static cudaStream_t for_launch(cudaStream_t stream) {
    rl_host_launcher_launch(launch_error);
    return ours(stream);
}

static cudaMemoryType type_of(const void *address) {
    cudaPointerAttributes found;
    const bool is_known = cudaPointerGetAttributes(&found, address) == cudaSuccess;
    return is_known ? found.type : cudaMemoryTypeUnregistered;
}

static bool on_gpu(const void *address) { return type_of(address) == cudaMemoryTypeDevice; }

// A graph would keep the address of such memory, which is often on the stack, and use it later.
static void wait_if_pageable(const void *address, const char *cause) {
    if (type_of(address) == cudaMemoryTypeUnregistered)
        rl_host_launcher_wait(cause);
}

// What <<<...>>> compiles to.
extern "C" unsigned __cudaPushCallConfiguration(dim3, dim3, size_t, cudaStream_t);
WRAP(__cudaPushCallConfiguration, dim3 grid, dim3 block, size_t shared, cudaStream_t s) {
    return __real___cudaPushCallConfiguration(grid, block, shared, for_launch(s));
}
WRAP(cudaLaunchKernel, const void *f, dim3 grid, dim3 block, void **a, size_t n, cudaStream_t s) {
    return __real_cudaLaunchKernel(f, grid, block, a, n, for_launch(s));
}
WRAP(cudaLaunchCooperativeKernel, const void *f, dim3 grid, dim3 block, void **a, size_t n,
     cudaStream_t s) {
    return __real_cudaLaunchCooperativeKernel(f, grid, block, a, n, for_launch(s));
}
WRAP(cudaLaunchKernelExC, const cudaLaunchConfig_t *config, const void *f, void **a) {
    cudaLaunchConfig_t moved = *config;
    moved.stream = for_launch(config->stream);
    return __real_cudaLaunchKernelExC(&moved, f, a);
}
WRAP(cudaEventRecord, cudaEvent_t event, cudaStream_t s) {
    return __real_cudaEventRecord(event, ours(s));
}
WRAP(cudaStreamWaitEvent, cudaStream_t s, cudaEvent_t event, unsigned flags) {
    return __real_cudaStreamWaitEvent(ours(s), event, flags);
}
WRAP(cudaMallocAsync, void **p, size_t n, cudaStream_t s) {
    return __real_cudaMallocAsync(p, n, ours(s));
}
WRAP(cudaFreeAsync, void *p, cudaStream_t s) { return __real_cudaFreeAsync(p, ours(s)); }
WRAP(cudaMemsetAsync, void *p, int value, size_t n, cudaStream_t s) {
    return __real_cudaMemsetAsync(p, value, n, ours(s));
}
WRAP(cudaMemcpyAsync, void *to, const void *from, size_t n, cudaMemcpyKind kind, cudaStream_t s) {
    wait_if_pageable(to, "cudaMemcpyAsync to pageable memory");
    wait_if_pageable(from, "cudaMemcpyAsync from pageable memory");
    return __real_cudaMemcpyAsync(to, from, n, kind, ours(s));
}
WRAP(cudaMemcpyToSymbolAsync, const void *to, const void *from, size_t n, size_t at,
     cudaMemcpyKind kind, cudaStream_t s) {
    wait_if_pageable(from, "cudaMemcpyToSymbolAsync from pageable memory");
    return __real_cudaMemcpyToSymbolAsync(to, from, n, at, kind, ours(s));
}

// CUDA does not make the host wait for these two while they stay within the GPU's memory.
WRAP(cudaMemset, void *p, int value, size_t n) {
    if (n == 0 || on_gpu(p))
        return __real_cudaMemsetAsync(p, value, n, ours(0));
    rl_host_launcher_wait("cudaMemset");
    return __real_cudaMemset(p, value, n);
}
WRAP(cudaMemcpy, void *to, const void *from, size_t n, cudaMemcpyKind kind) {
    if (on_gpu(to) && on_gpu(from))
        return __real_cudaMemcpyAsync(to, from, n, kind, ours(0));
    rl_host_launcher_wait("cudaMemcpy");
    return __real_cudaMemcpy(to, from, n, kind);
}

#define WAIT(name, ...) (rl_host_launcher_wait(#name), __real_##name(__VA_ARGS__))
WRAP(cudaDeviceSynchronize, void) { return WAIT(cudaDeviceSynchronize); }
WRAP(cudaStreamSynchronize, cudaStream_t s) { return WAIT(cudaStreamSynchronize, ours(s)); }
WRAP(cudaStreamQuery, cudaStream_t s) { return WAIT(cudaStreamQuery, ours(s)); }
WRAP(cudaEventSynchronize, cudaEvent_t event) { return WAIT(cudaEventSynchronize, event); }
WRAP(cudaEventQuery, cudaEvent_t event) { return WAIT(cudaEventQuery, event); }
WRAP(cudaFree, void *p) { return p ? WAIT(cudaFree, p) : __real_cudaFree(p); }
WRAP(cudaFreeHost, void *p) { return WAIT(cudaFreeHost, p); }
WRAP(cudaMemcpyToSymbol, const void *to, const void *from, size_t n, size_t at, cudaMemcpyKind k) {
    return WAIT(cudaMemcpyToSymbol, to, from, n, at, k);
}
WRAP(cudaMemcpyFromSymbol, void *to, const void *from, size_t n, size_t at, cudaMemcpyKind k) {
    return WAIT(cudaMemcpyFromSymbol, to, from, n, at, k);
}

// A failed check in a launcher must not end the session.
extern "C" void __real_exit(int), __real_abort();
extern "C" void __real___assert_fail(const char *, const char *, unsigned, const char *);
extern "C" void __wrap_exit(int status) {
    char reason[32];
    snprintf(reason, sizeof reason, "it called exit(%d)", status);
    fflush(stdout);
    rl_host_launcher_leave(reason);
    __real_exit(status);
}
extern "C" void __wrap_abort() {
    rl_host_launcher_leave("it called abort()");
    __real_abort();
}
extern "C" void __wrap___assert_fail(const char *claim, const char *file, unsigned line,
                                     const char *function) {
    char reason[512];
    snprintf(reason, sizeof reason, "assert(%s) failed at %s:%u", claim, file, line);
    rl_host_launcher_leave(reason);
    __real___assert_fail(claim, file, line, function);
}
]]

-- By the library that defines the functions.
local FOR_LIBRARY = {}

FOR_LIBRARY.cublas = [[
#include <cublas_v2.h>
WRAP(cublasSetStream_v2, cublasHandle_t handle, cudaStream_t s) {
    return __real_cublasSetStream_v2(handle, ours(s));
}
WRAP(cublasCreate_v2, cublasHandle_t *handle) {
    const cublasStatus_t status = __real_cublasCreate_v2(handle);
    return status == CUBLAS_STATUS_SUCCESS ? __real_cublasSetStream_v2(*handle, ours(0)) : status;
}
WRAP(cublasDestroy_v2, cublasHandle_t handle) { return WAIT(cublasDestroy_v2, handle); }
]]

FOR_LIBRARY.cublasLt = [[
#include <cublasLt.h>
typedef cublasLtMatrixLayout_t Layout;
WRAP(cublasLtMatmul, cublasLtHandle_t handle, cublasLtMatmulDesc_t what, const void *alpha,
     const void *a, Layout of_a, const void *b, Layout of_b, const void *beta, const void *c,
     Layout of_c, void *d, Layout of_d, const cublasLtMatmulAlgo_t *how, void *workspace, size_t n,
     cudaStream_t s) {
    return __real_cublasLtMatmul(handle, what, alpha, a, of_a, b, of_b, beta, c, of_c, d, of_d, how,
                                 workspace, n, for_launch(s));
}
]]

FOR_LIBRARY.cuda = [[
#include <cuda.h>
WRAP(cuLaunchKernel, CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
     unsigned bz, unsigned shared, CUstream s, void **a, void **extra) {
    return __real_cuLaunchKernel(f, gx, gy, gz, bx, by, bz, shared, for_launch(s), a, extra);
}
]]

---@param libraries string[] those that are linked
---@return string text
---@return string flag for nvcc, which makes the linker use it
function shim.text(libraries)
  local parts, flags = { RUNTIME }, { "--wrap=exit,--wrap=abort,--wrap=__assert_fail" }
  local seen = {}
  for _, name in ipairs(libraries) do
    parts[#parts + 1], seen[name] = not seen[name] and FOR_LIBRARY[name] or nil, true
  end
  local text = table.concat(parts)
  for name in text:gmatch "\nWRAP%(([%w_]+)" do
    flags[#flags + 1] = "--wrap=" .. name
  end
  return text, "-Xlinker=" .. table.concat(flags, ",")
end

return shim
