/* Elementwise maps and reductions. */
#include "cpu/kernels.h"

static void *start_of(const rl_loop *loop, rl_piece piece, int32_t operand) {
    return rl_element_at(loop->operand[operand].data, loop->operand[operand].dtype,
                         piece.at.of[operand]);
}

RL_INLINE void apply(rl_op op, float *a, const float *b, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        a[i] = rl_apply_f32(op, a[i], b[i]);
}

RL_VECTORISED static void map_in_f32(const rl_loop *loop, rl_op op, rl_piece piece) {
    const rl_loop_operand *operand = loop->operand;
    float a[RL_PIECE], b[RL_PIECE];
    rl_cpu_load_row(a, start_of(loop, piece, 1), operand[1].dtype, operand[1].strides[0],
                    piece.count);
    if (op >= RL_OP_ADD)
        rl_cpu_load_row(b, start_of(loop, piece, 2), operand[2].dtype, operand[2].strides[0],
                        piece.count);
    switch (op) { /* a constant operation lets each loop vectorise */
    case RL_OP_NEG: apply(RL_OP_NEG, a, a, piece.count); break;
    case RL_OP_ABS: apply(RL_OP_ABS, a, a, piece.count); break;
    case RL_OP_ADD: apply(RL_OP_ADD, a, b, piece.count); break;
    case RL_OP_SUB: apply(RL_OP_SUB, a, b, piece.count); break;
    case RL_OP_MUL: apply(RL_OP_MUL, a, b, piece.count); break;
    case RL_OP_DIV: apply(RL_OP_DIV, a, b, piece.count); break;
    default: break;
    }
    rl_cpu_store_row(start_of(loop, piece, 0), a, operand[0].dtype, operand[0].strides[0],
                     piece.count);
}

static void map_any(const rl_loop *loop, rl_op op, rl_piece piece) {
    for (int64_t i = 0; i < piece.count; i++) {
        rl_map_element(loop, op, piece.at);
        for (int32_t k = 0; k < RL_LOOP_OPERANDS; k++)
            piece.at.of[k] += loop->operand[k].strides[0];
    }
}

rl_status rl_cpu_map(const rl_loop *loop, rl_op op) {
    const rl_loop_operand *operand = loop->operand;
    const bool moves = op == RL_OP_COPY && operand[0].dtype == operand[1].dtype;
    const bool in_f32 = rl_op_suits_f32(op) && rl_fits_f32(operand[0].dtype) &&
                        rl_fits_f32(operand[1].dtype) && rl_fits_f32(operand[2].dtype);
    const int64_t pieces = rl_piece_count(loop);
#pragma omp parallel for if (loop->count >= RL_PARALLEL_ELEMENTS)
    for (int64_t index = 0; index < pieces; index++) {
        const rl_piece piece = rl_piece_at(loop, index);
        if (moves)
            rl_cpu_move_row(start_of(loop, piece, 0), operand[0].strides[0],
                            start_of(loop, piece, 1), operand[1].strides[0], operand[0].dtype,
                            piece.count);
        else if (in_f32)
            map_in_f32(loop, op, piece);
        else
            map_any(loop, op, piece);
    }
    return RL_OK;
}

rl_status rl_cpu_reduce(const rl_reduction *job) {
    const int64_t kept = job->kept.count, folded = job->folded.count;
    const int64_t length = rl_ceil_div(folded, job->parts);
#pragma omp parallel for if (kept * folded >= RL_PARALLEL_ELEMENTS)
    for (int64_t i = 0; i < kept * job->parts; i++) {
        const int64_t first = i / kept * length;
        job->out[i] = rl_fold(job, i % kept, first, rl_min(first + length, folded), 1);
    }
    return RL_OK;
}
