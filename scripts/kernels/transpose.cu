// y[columns, rows] = x[rows, columns]. transpose_study.lua checks and times both kernels.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdint.h>

constexpr int THREADS = 256;

// Rung 1: a thread for each element.
//
// Neighbouring threads write neighbouring elements, so their reads are a row apart.
template <typename T>
__global__ void transpose_naive(const T *x, T *y, int rows, int columns) {
    const int64_t i = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    if (i < (int64_t)rows * columns)
        y[i] = x[i % rows * columns + i / rows];
}

// CUtensorMap's size and alignment. Including cuda.h for it works too, but takes nvcc.
struct alignas(64) TensorMap {
    char bytes[128];
};

// Rung 2: the copy engine (TMA, from sm_90) brings a tile into shared memory.
//
// One thread asks for it, and none computes an address in x or minds its edges. The map's swizzle
// moves each 16 bytes of a row, so that a column of the tile is spread over the banks.
template <typename T>
__global__ void transpose_tma(const __grid_constant__ TensorMap x, T *y, int rows, int columns) {
    constexpr int TILE_ROWS = 64, ROW_BYTES = 128;
    constexpr int WIDTH = ROW_BYTES / sizeof(T), CHUNK = 16 / sizeof(T);
    __shared__ alignas(1024) T tile[TILE_ROWS][WIDTH]; // the swizzle repeats every 1024 bytes
    __shared__ uint64_t arrived;
    const uint32_t barrier = __cvta_generic_to_shared(&arrived);
    const int across = (columns + WIDTH - 1) / WIDTH;
    const int top = blockIdx.x / across * TILE_ROWS, left = blockIdx.x % across * WIDTH;

    if (threadIdx.x == 0) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier) : "memory");
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); // so the engine sees that
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier),
                     "r"(TILE_ROWS * ROW_BYTES)
                     : "memory");
        // The innermost coordinate comes first.
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%0], [%1, {%2, %3}], [%4];" ::"r"((uint32_t)__cvta_generic_to_shared(tile)),
                     "l"(&x), "r"(left), "r"(top), "r"(barrier)
                     : "memory");
    }
    for (uint32_t done = 0; !done;)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0;"
                     "  selp.u32 %0, 1, 0, p; }"
                     : "=r"(done)
                     : "r"(barrier)
                     : "memory");

    for (int i = threadIdx.x; i < TILE_ROWS * WIDTH; i += THREADS) {
        const int row = i % TILE_ROWS, column = i / TILE_ROWS;
        const int swizzled = ((column / CHUNK) ^ (row % 8)) * CHUNK + column % CHUNK;
        if (top + row < rows && left + column < columns)
            y[(int64_t)(left + column) * rows + top + row] = tile[row][swizzled];
    }
}
