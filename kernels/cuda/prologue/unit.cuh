// What a thread of either prologue kernel does with its unit: two runs of V channels of one head.
#ifndef RL_KERNELS_CUDA_PROLOGUE_UNIT_CUH
#define RL_KERNELS_CUDA_PROLOGUE_UNIT_CUH

#include "cuda/pack.cuh"
#include "ops/prologue/problem.h"

#include <cuda_fp8.h>

#define RL_DEVICE __device__ __forceinline__

namespace ropelab {

template <int V>
struct Unit {
    float at[2 * V];
};

// Where a unit's runs lie in their head; -1 for one that is missing.
struct Runs {
    int32_t channel[2];

    RL_DEVICE bool is_normed(const rl_part &part, int run) const {
        return (uint32_t)channel[run] < (uint32_t)part.normed;
    }
};

// Calls `body` with the index of each value that is under the norm.
template <int V, typename Body>
RL_DEVICE void each_normed(const rl_part &part, Runs runs, Body body) {
#pragma unroll
    for (int run = 0; run < 2; run++)
        if (runs.is_normed(part, run)) {
#pragma unroll
            for (int i = 0; i < V; i++)
                body(run * V + i);
        }
}

// Vectors need adjacent channels.
template <int V>
RL_DEVICE int64_t channel_offset(const rl_view &view, int32_t channel) {
    return V > 1 ? channel : channel * view.strides[RL_CHANNEL];
}

template <typename T, int V>
RL_DEVICE void unpack(float *to, const Pack<T, V> &pack) {
#pragma unroll
    for (int i = 0; i < V; i++)
        to[i] = pack[i];
}

template <int V>
RL_DEVICE void read_run(float *to, const rl_view &view, int64_t at) {
    if (view.dtype == RL_BF16)
        unpack(to, Pack<bf16, V>::load((const bf16 *)view.data + at));
    else if (view.dtype == RL_F16)
        unpack(to, Pack<f16, V>::load((const f16 *)view.data + at));
    else
        unpack(to, Pack<float, V>::load((const float *)view.data + at));
}

// The weights with their offset, or the biases.
template <int V>
RL_DEVICE Unit<V> read_affine(const rl_prologue_problem &problem, const rl_part &part, int which,
                              uint32_t head, Runs runs) {
    const rl_view &view = part.affine[which];
    const float offset = which == RL_OF_BIAS ? 0 : view.data ? problem.weight_offset : 1;
    Unit<V> unit = {};
#pragma unroll
    for (int run = 0; run < 2; run++)
        if (view.data && runs.is_normed(part, run))
            read_run<V>(unit.at + run * V, view,
                        head * view.strides[RL_HEAD] + channel_offset<V>(view, runs.channel[run]));
#pragma unroll
    for (int i = 0; which == RL_OF_WEIGHT && i < 2 * V; i++)
        unit.at[i] += offset;
    return unit;
}

template <__nv_fp8_interpretation_t FORMAT, int V>
RL_DEVICE void write_fp8(uint8_t *to, const float *from) {
    uint32_t codes[(V + 3) / 4] = {};
#pragma unroll
    for (int i = 0; i < V; i += 2) {
        const float2 two = make_float2(from[i], from[i + (V > 1)]);
        codes[i / 4] |= (uint32_t)__nv_cvt_float2_to_fp8x2(two, __NV_SATFINITE, FORMAT)
                        << 8 * (i % 4);
    }
    if constexpr (V == 8)
        *(uint2 *)to = make_uint2(codes[0], codes[1]);
    else if constexpr (V == 4)
        *(uint32_t *)to = codes[0];
    else
        *to = (uint8_t)codes[0];
}

template <int V>
RL_DEVICE void write_run(const rl_view &view, int64_t at, const float *from) {
    constexpr int FLOATS = V < 4 ? V : 4;
    if (view.dtype == RL_BF16) {
        Pack<bf16, V>::round(from).store_whole((bf16 *)view.data + at);
    } else if (view.dtype == RL_F8E4M3) {
        write_fp8<__NV_E4M3, V>((uint8_t *)view.data + at, from);
    } else if (view.dtype == RL_F16) {
        Pack<f16, V>::round(from).store_whole((f16 *)view.data + at);
    } else if (view.dtype == RL_F8E5M2) {
        write_fp8<__NV_E5M2, V>((uint8_t *)view.data + at, from);
    } else {
#pragma unroll
        for (int i = 0; i < V; i += FLOATS)
            Pack<float, FLOATS>::round(from + i).store_whole((float *)view.data + at + i);
    }
}

// One correction makes the product with a reciprocal a quotient, so that FP8's ties fall as they
// should. The signs are arranged to keep that of a zero.
RL_DEVICE float divide(float value, float divisor, float reciprocal) {
    const float guess = value * reciprocal;
    return fabsf(guess) < INFINITY ? fmaf(-fmaf(guess, divisor, -value), reciprocal, guess) : guess;
}

template <int V>
RL_DEVICE void write_unit(const rl_sink &sink, rl_row row, uint32_t head, Runs runs, Unit<V> unit) {
    if (!sink.view.data || row.outer == RL_NO_ROW)
        return;
    if (sink.is_scaled) {
        const float scale = rl_scale_of(&sink, head), reciprocal = 1 / scale;
#pragma unroll
        for (int i = 0; i < 2 * V; i++)
            unit.at[i] = divide(unit.at[i], scale, reciprocal);
    }
    const int64_t first = rl_view_offset(&sink.view, row, head);
#pragma unroll
    for (int run = 0; run < 2; run++)
        if (runs.channel[run] >= 0)
            write_run<V>(sink.view, first + channel_offset<V>(sink.view, runs.channel[run]),
                         unit.at + run * V);
}

template <bool TRANSPOSED>
RL_DEVICE void turn_pair(float &u, float &v, rl_matrix m) {
    const float y_u = fmaf(m.uu, u, (TRANSPOSED ? m.vu : m.uv) * v);
    v = fmaf(m.vv, v, (TRANSPOSED ? m.uv : m.vu) * u);
    u = y_u;
}

template <int V>
RL_DEVICE float sum_normed(const rl_part &part, Runs runs, const Unit<V> &x) {
    float sum = 0;
    each_normed<V>(part, runs, [&](int i) { sum += x.at[i]; });
    return sum;
}

// With c the centred input and a the weighted gradient: the sums of c c, of a and of a c.
enum { SQUARES, GRADIENTS, PRODUCTS, MOMENTS };

template <int V>
RL_DEVICE void add_squares(float *sums, const rl_part &part, Runs runs, const Unit<V> &c) {
    each_normed<V>(part, runs,
                   [&](int i) { sums[SQUARES] = fmaf(c.at[i], c.at[i], sums[SQUARES]); });
}

template <int V>
RL_DEVICE void add_products(float *sums, const rl_part &part, Runs runs, const Unit<V> &c,
                            const Unit<V> &h, const Unit<V> &gain) {
    each_normed<V>(part, runs, [&](int i) {
        const float a = gain.at[i] * h.at[i];
        sums[GRADIENTS] += a;
        sums[PRODUCTS] = fmaf(a, c.at[i], sums[PRODUCTS]);
    });
}

RL_DEVICE float inverse_deviation(const rl_prologue_problem &problem, const rl_part &part,
                                  const float *sums) {
    return rsqrtf(fmaf(sums[SQUARES], part.inverse_count, problem.eps));
}

// From c to the norm's output.
template <int V>
RL_DEVICE void apply_norm(const rl_prologue_problem &problem, const rl_part &part, uint32_t head,
                          Runs runs, const float *sums, const Unit<V> &gain, Unit<V> &c) {
    const float rho = inverse_deviation(problem, part, sums);
    each_normed<V>(part, runs, [&](int i) { c.at[i] = c.at[i] * rho * gain.at[i]; });
    if (part.affine[RL_OF_BIAS].data) {
        const Unit<V> bias = read_affine<V>(problem, part, RL_OF_BIAS, head, runs);
        each_normed<V>(part, runs, [&](int i) { c.at[i] += bias.at[i]; });
    }
}

// Turns h into the gradient of the norm's input. First `add` gets each index, with h n and h.
template <int V, typename Add>
RL_DEVICE void undo_norm(const rl_prologue_problem &problem, const rl_part &part, Runs runs,
                         const float *sums, const Unit<V> &gain, const Unit<V> &c, Unit<V> &h,
                         Add add) {
    const float rho = inverse_deviation(problem, part, sums);
    const float shift = problem.is_layer ? sums[GRADIENTS] * part.inverse_count : 0;
    const float slope = sums[PRODUCTS] * part.inverse_count * rho;
    each_normed<V>(part, runs, [&](int i) {
        const float n = c.at[i] * rho;
        add(i, h.at[i] * n, h.at[i]);
        h.at[i] = rho * fmaf(-n, slope, fmaf(gain.at[i], h.at[i], -shift));
    });
}

// Over a power of two of a warp's lanes, or all of them. Each lane gets the same bits.
RL_DEVICE float sum_lanes(float value, uint32_t lanes) {
#pragma unroll
    for (uint32_t distance = 1; distance < 32; distance *= 2)
        if (distance < lanes)
            value += __shfl_xor_sync(0xffffffff, value, (int)distance);
    return value;
}

} // namespace ropelab

#endif
