// A stand-in for the fused kernel, with the fault that a macro picks, to test the kernel check.
template <typename T, int WIDTH, int HEADS>
__global__ void __launch_bounds__(1024, 2) fused_kernel(uint4 *y, const uint4 *x, float4 *table) {
    uint4 vectors[2];
    for (int i = 0; i < 2; i++) {
#ifdef NARROW_LOADS
        const unsigned *words = (const unsigned *)(x + i);
        vectors[i] = make_uint4(words[0], words[1], words[2], words[3]);
#else
        vectors[i] = x[i];
#endif
    }
#ifdef SPILLS
    constexpr int rows = 32;
#else
    constexpr int rows = 2;
#endif
    // Wide accesses to a table, which must not pass for those of the data.
    float4 row[rows];
#pragma unroll
    for (int i = 0; i < rows; i++)
        row[i] = table[i * threadIdx.x];
#pragma unroll
    for (int i = 0; i < rows; i++)
        table[i * blockIdx.x] = {row[i].y * 3, row[i].x * 3, row[i].w * 3, row[i].z * 3};
    for (int i = 0; i < 2; i++) {
#ifdef NARROW_STORES
        unsigned *out = (unsigned *)(y + i);
        out[0] = vectors[i].x, out[1] = vectors[i].y, out[2] = vectors[i].z, out[3] = vectors[i].w;
#else
        y[i] = vectors[i];
#endif
    }
}

template __global__ void fused_kernel<float, 4, 1>(uint4 *, const uint4 *, float4 *);
