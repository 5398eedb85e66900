#include "core/fill.h"
#include "cpu/kernels.h"

static void fill_constant(const rl_loop_operand *out, rl_piece piece, double value) {
    void *first = rl_element_at(out->data, out->dtype, piece.at.of[0]);
    const int64_t stride = out->strides[0];
    rl_store_f64(first, out->dtype, 0, value);
    for (int64_t done = 1; done < piece.count; done *= 2)
        rl_cpu_move_row(rl_element_at(first, out->dtype, done * stride), stride, first, stride,
                        out->dtype, rl_min(done, piece.count - done));
}

/* The same values as rl_fill_element's, in loops that vectorise. */
RL_VECTORISED static void fill_normal(const rl_loop_operand *out, rl_piece piece, uint64_t seed) {
    uint64_t bits[RL_PIECE];
    float values[RL_PIECE];
    for (int64_t i = 0; i < piece.count; i++)
        bits[i] = rl_random_bits(seed, piece.first + i);
    for (int64_t i = 0; i < piece.count; i++)
        values[i] = rl_random_normal(bits[i]);
    rl_cpu_store_row(rl_element_at(out->data, out->dtype, piece.at.of[0]), values, out->dtype,
                     out->strides[0], piece.count);
}

rl_status rl_cpu_fill(const rl_loop *loop, const rl_fill *fill) {
    const rl_loop_operand *out = &loop->operand[0];
    const int64_t pieces = rl_piece_count(loop);
#pragma omp parallel for num_threads(rl_cpu_threads_if(loop->count >= RL_PARALLEL_ELEMENTS))
    for (int64_t index = 0; index < pieces; index++) {
        const rl_piece piece = rl_piece_at(loop, index);
        if (fill->kind == RL_FILL_CONSTANT)
            fill_constant(out, piece, fill->value);
        else if (fill->kind == RL_FILL_NORMAL && rl_fits_f32(out->dtype))
            fill_normal(out, piece, fill->seed);
        else
            for (int64_t i = 0; i < piece.count; i++)
                rl_fill_element(out, piece.at.of[0] + i * out->strides[0], fill, piece.first + i);
    }
    return RL_OK;
}
