// A stand-in for the direct kernel, with the fault that a macro picks, to test the kernel check.
template <typename T, int WIDTH, int HEADS>
__global__ void __launch_bounds__(1024, 2)
    direct_kernel(float4 *y, const float4 *x, const float4 *table, const float *narrow_table,
                  float amplitude) {
    float4 vectors[2];
    for (int i = 0; i < 2; i++) {
#ifdef NARROW_LOADS
        const float *values = (const float *)(x + i);
        vectors[i] = {values[0], values[1], values[2], values[3]};
#else
        vectors[i] = x[i];
#endif
    }
#ifdef SPILLS
    constexpr int rows = 32;
#else
    constexpr int rows = 2;
#endif
    // Wide and narrow loads of angles, neither of which must pass for those of the data.
    float4 row[rows];
    const float scale = amplitude * narrow_table[threadIdx.x];
#pragma unroll
    for (int i = 0; i < rows; i++)
        row[i] = table[i * threadIdx.x];
#pragma unroll
    for (int i = 0; i < rows; i++) {
        const float4 a = vectors[i % 2], b = row[i];
        const float4 result = {scale * b.x * a.x, scale * b.y * a.y, scale * b.z * a.z,
                               scale * b.w * a.w};
#ifdef NARROW_STORES
        float *out = (float *)(y + i);
        out[0] = result.x, out[1] = result.y, out[2] = result.z, out[3] = result.w;
#else
        y[i] = result;
#endif
    }
}

template __global__ void direct_kernel<float, 4, 1>(float4 *, const float4 *, const float4 *,
                                                    const float *, float);
