// What the ladder's kernels share. A tensor is [tokens, heads, head_dim], contiguous.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdint.h>

// ladder.lua fills in the same struct.
struct Shape {
    int heads, head_dim, pairs, interleaved;
    int seq, tokens_per_position; // more than 1 where the batch lies inside the sequence
    float direction;              // 1 forward, -1 backward: the transpose negates the sines
};

// Where a token's row starts in the tables, which are [seq, pairs].
__device__ inline int64_t table_row(const Shape &shape, unsigned token) {
    return (int64_t)(token / shape.tokens_per_position % shape.seq) * shape.pairs;
}

// Rotates pair i of one head. Past the last pair, it copies two channels that pass through.
template <typename T>
__device__ void rotate_pair(const T *x, T *y, const float *cos, const float *sin,
                            const Shape &shape, int i) {
    if (i >= shape.pairs) {
        for (int channel = 2 * i; channel < min(2 * i + 2, shape.head_dim); channel++)
            y[channel] = x[channel];
        return;
    }
    const int u = shape.interleaved ? 2 * i : i;
    const int v = shape.interleaved ? u + 1 : u + shape.pairs;
    const float a = x[u], b = x[v], c = cos[i], s = shape.direction * sin[i];
    y[u] = T(c * a - s * b);
    y[v] = T(c * b + s * a);
}
