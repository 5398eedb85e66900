// What the prologue's kernels that move whole vectors share: indices, angles and dispatch.
#ifndef RL_KERNELS_CUDA_PROLOGUE_VECTOR_CUH
#define RL_KERNELS_CUDA_PROLOGUE_VECTOR_CUH

#include "cuda/prologue/kernels.cuh"
#include "cuda/prologue/unit.cuh"

namespace ropelab {

extern __shared__ __align__(16) char shared[];

// See rope/ahead.h.
RL_DEVICE void prefetch_to_l2(const void *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

template <typename E, int V>
RL_DEVICE E *vector_at(const void *data, uint32_t index) {
    return (E *)data + (uint64_t)index * V;
}

// Values that nothing has rounded yet can fall on FP8's ties, where a product with a reciprocal is
// not the quotient. This reciprocal has two terms, of one sign so that zeros and infinities last.
struct Divisor {
    float high, low;

    RL_DEVICE static Divisor of(float scale) {
        const float inverse = __fdividef(1, scale), high = inverse * (1 - 0x1p-21f);
        const float low = fmaf(-high, scale, 1) * inverse;
        return {high, fabsf(low) < INFINITY ? low : high};
    }

    RL_DEVICE float divide(float value) const {
        return fmaf(value, high, value * low);
    }

    RL_DEVICE Divisor times(float factor) const {
        return {high * factor, low * factor};
    }
};

// For a value that is not subnormal, which spares rsqrtf's test.
RL_DEVICE float inverse_root(float value) {
    asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}

// Keeps a value in a register, where the compiler would work it out again at each use.
RL_DEVICE uint32_t keep(uint32_t value) {
    asm volatile("" : "+r"(value));
    return value;
}

// An integer as it was loaded: to widen it at once would hold up the loads that follow.
struct RawIndex {
    int32_t low, last;

    RL_DEVICE static RawIndex load(const rl_index_steps &steps, rl_row row, uint32_t axis = 0) {
        const uint32_t at = row.outer * steps.outer + row.inner * steps.inner + axis * steps.axis;
        return {steps.data[at], steps.data[at + steps.last]};
    }

    RL_DEVICE int64_t widen(const rl_index_steps &steps) const {
        const uint32_t high = steps.last ? last : last >> 31;
        return (int64_t)((uint64_t)high << 32 | (uint32_t)low);
    }
};

RL_DEVICE RawIndex load_slot(const rl_prologue_tiles &tiles, const rl_part_tiles &part,
                             rl_row row) {
    return part.is_cached ? RawIndex::load(tiles.slots, row) : RawIndex{};
}

RL_DEVICE bool find_cache_row(rl_row *row, const rl_prologue_tiles &tiles,
                              const rl_part_tiles &part, RawIndex slot, bool reports) {
    return rl_find_cache_row(row, slot.widen(tiles.slots), part.page_rows, part.slot_count,
                             tiles.report, reports);
}

RL_DEVICE uint32_t phase_on_any_axis(const rl_prologue_tiles &tiles, rl_row row, int64_t position,
                                     uint32_t pair, uint64_t turns) {
    const uint32_t axis = (uint32_t)turns & RL_AXIS_MASK;
    if (tiles.has_grid) {
        const rl_grid_axis &along = tiles.grid[axis];
        uint32_t steps = rl_divide(row.inner - tiles.first_turning, along.stride);
        position = (int64_t)(along.start + along.step * rl_take_digit(&steps, along.size));
    } else if (tiles.ids.data) {
        position = RawIndex::load(tiles.ids, row, axis).widen(tiles.ids);
    }
    return rl_phase((uint32_t)position, turns) +
           (position >> 32 ? rl_high_phase(position, tiles.turns_high[pair]) : 0);
}

// On the first axis. `id` counts only if the call has ids.
RL_DEVICE int64_t position_of(const rl_prologue_tiles &tiles, rl_row row, RawIndex id) {
    return tiles.ids.data ? id.widen(tiles.ids) : rl_wrapping_add(tiles.offset, row.inner);
}

// The cosine and the sine, times the amplitude.
template <typename T>
RL_DEVICE float2 plain_angle(const rl_prologue_tiles &tiles, uint32_t phase) {
    const rl_sincos angle = rl_sincos_of_phase(phase, sizeof(T) == 2);
    return {tiles.amplitude * angle.cos, tiles.amplitude * angle.sin};
}

RL_DEVICE rl_matrix matrix_of(float2 angle) {
    return {angle.x, -angle.y, angle.y, angle.x};
}

RL_DEVICE rl_matrix matrix_of(float4 entries) {
    return {entries.x, entries.y, entries.z, entries.w};
}

template <typename Entry, int V>
RL_DEVICE Entry *angle_entry(char *angles, uint32_t pair) {
    return (Entry *)(angles + rl_angle_offset(pair, V, std::is_same_v<Entry, float2>));
}

template <bool TRANSPOSED, bool INTERLEAVED, typename Entry, int V, int H>
RL_DEVICE void rotate_pairs(Unit<V> (&values)[H], char *angles, uint32_t pairs) {
    // Interleaved, each vector holds whole pairs.
    const uint32_t first = threadIdx.x * (INTERLEAVED ? V / 2 : V);
    const Entry *run = angle_entry<Entry, V>(angles, first);
    const Entry *runs[] = {run, INTERLEAVED ? angle_entry<Entry, V>(angles, first + pairs / 2)
                                            : run + V / 2};
#pragma unroll
    for (int nth = 0; nth < V; nth++) {
        const rl_matrix matrix = matrix_of(
            ((const Entry *)__builtin_assume_aligned(runs[nth / (V / 2)], 16))[nth % (V / 2)]);
#pragma unroll
        for (Unit<V> &unit : values)
            turn_pair<TRANSPOSED>(unit.at[INTERLEAVED ? 2 * nth : nth],
                                  unit.at[INTERLEAVED ? 2 * nth + 1 : V + nth], matrix);
    }
}

// Rotates a lane of each head by a token's angles, which are in shared memory.
template <bool TRANSPOSED, typename Entry, int V, int H>
RL_DEVICE void rotate_lane(Unit<V> (&values)[H], char *angles, uint32_t pairs, bool interleaved) {
    if (interleaved)
        rotate_pairs<TRANSPOSED, true, Entry>(values, angles, pairs);
    else
        rotate_pairs<TRANSPOSED, false, Entry>(values, angles, pairs);
}

template <typename T, int V>
struct RawUnit {
    Pack<T, V> run[2];

    RL_DEVICE Unit<V> widen() const {
        Unit<V> unit;
        unpack(unit.at, run[0]);
        unpack(unit.at + V, run[1]);
        return unit;
    }
};

// Calls `body` with a value of the element's type, and the vector's length as a constant.
template <typename Body>
rl_status with_vector(rl_dtype dtype, int32_t vector, Body body) {
    const std::integral_constant<int, 4> narrow;
    const std::integral_constant<int, 8> wide;
    if (dtype == RL_F32)
        return body(float{}, narrow);
    if (dtype == RL_F16)
        return vector == 8 ? body(f16{}, wide) : body(f16{}, narrow);
    return vector == 8 ? body(bf16{}, wide) : body(bf16{}, narrow);
}

} // namespace ropelab

#endif
