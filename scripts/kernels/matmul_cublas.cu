// c[m, n] = a[m, k] b[k, n] by cuBLAS: the baseline of matmul_study.lua, and an example of a host
// launcher. It names no stream, and ropelab gives it its own.
#include <cublas_v2.h>
#include <stdexcept>

static void check(cublasStatus_t status) {
    if (status != CUBLAS_STATUS_SUCCESS)
        throw std::runtime_error(cublasGetStatusString(status));
}

static cublasHandle_t make_handle() {
    cublasHandle_t handle;
    check(cublasCreate(&handle));
    // Partial sums stay in f32, as the ladder's do.
    check(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
    // Without a workspace, cuBLAS would allocate inside the graph that is timed.
    constexpr size_t WORKSPACE_BYTES = 32 << 20;
    void *workspace;
    if (cudaMalloc(&workspace, WORKSPACE_BYTES) != cudaSuccess)
        throw std::runtime_error("no memory for cuBLAS's workspace");
    check(cublasSetWorkspace(handle, workspace, WORKSPACE_BYTES));
    return handle;
}

template <typename T>
constexpr cudaDataType TYPE = CUDA_R_32F;
template <>
constexpr cudaDataType TYPE<half> = CUDA_R_16F;
template <>
constexpr cudaDataType TYPE<__nv_bfloat16> = CUDA_R_16BF;

// cuBLAS reads by columns, so it sees each matrix transposed, and computes c' = b' a'.
template <typename T>
void matmul_cublas(const T *a, const T *b, T *c, int m, int n, int k) {
    static const cublasHandle_t handle = make_handle();
    const float one = 1, zero = 0;
    check(cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, m, k, &one, b, TYPE<T>, n, a, TYPE<T>,
                       k, &zero, c, TYPE<T>, n, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
}

template void matmul_cublas(const float *, const float *, float *, int, int, int);
template void matmul_cublas(const half *, const half *, half *, int, int, int);
template void matmul_cublas(const __nv_bfloat16 *, const __nv_bfloat16 *, __nv_bfloat16 *, int, int,
                            int);
