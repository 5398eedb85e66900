/* Elementwise maps, a piece of a row at a time. */
#include "cpu/kernels.h"

static void *start_of(const rl_loop *loop, rl_piece piece, int32_t operand) {
    return rl_element_at(loop->operand[operand].data, loop->operand[operand].dtype,
                         piece.at.of[operand]);
}

RL_INLINE void apply(rl_op op, float *a, const float *b, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        a[i] = rl_apply_f32(op, a[i], b[i]);
}

RL_VECTORISED static void map_in_f32(const rl_map *job, rl_piece piece) {
    const rl_loop *loop = &job->loop;
    const rl_loop_operand *operand = loop->operand;
    float a[RL_PIECE], b[RL_PIECE];
    rl_cpu_load_row(a, start_of(loop, piece, 1), operand[1].dtype, operand[1].strides[0],
                    piece.count);
    const float *second = job->arity == 2 ? b : a;
    if (job->arity == 2)
        rl_cpu_load_row(b, start_of(loop, piece, 2), operand[2].dtype, operand[2].strides[0],
                        piece.count);
    /* A constant operation lets each loop vectorise. */
#define APPLY_F32(number, arity, result, suits_f32)                                                \
    if ((suits_f32) && job->op == (number))                                                        \
        apply(number, a, (arity) == 2 ? second : a, piece.count);
    RL_EACH_OP(APPLY_F32)
    rl_cpu_store_row(start_of(loop, piece, 0), a, operand[0].dtype, operand[0].strides[0],
                     piece.count);
}

RL_INLINE void apply_f64(rl_op op, double *restrict out, const double *const *in, int64_t count) {
    const double *a = in[0], *b = in[1], *c = in[2];
    for (int64_t i = 0; i < count; i++)
        out[i] = rl_apply_f64(op, a[i], b[i], c[i]);
}

RL_VECTORISED static void map_in_f64(const rl_map *job, rl_piece piece) {
    const rl_loop_operand *operand = job->loop.operand;
    double buffers[RL_LOOP_OPERANDS][RL_PIECE];
    const double *in[RL_LOOP_OPERANDS - 1];
    for (int32_t i = 1; i < RL_LOOP_OPERANDS; i++)
        in[i - 1] = i > 1 && i > job->arity
                        ? in[0]
                        : rl_cpu_read_f64(buffers[i], start_of(&job->loop, piece, i),
                                          operand[i].dtype, operand[i].strides[0], piece.count);
    void *start = start_of(&job->loop, piece, 0);
    const bool direct = operand[0].dtype == RL_F64 && operand[0].strides[0] == 1;
    double *out = direct ? start : buffers[0];
#define APPLY_F64(number, ...)                                                                     \
    case number: apply_f64(number, out, in, piece.count); break;
    switch (job->op) {
        RL_EACH_OP(APPLY_F64)
    default: break;
    }
    if (!direct)
        rl_cpu_store_f64(start, out, operand[0].dtype, operand[0].strides[0], piece.count);
}

rl_status rl_cpu_map(const rl_map *job) {
    const rl_loop *loop = &job->loop;
    const rl_loop_operand *operand = loop->operand;
    const int64_t pieces = rl_piece_count(loop);
#pragma omp parallel for num_threads(rl_cpu_threads_if(loop->count >= RL_PARALLEL_ELEMENTS))
    for (int64_t index = 0; index < pieces; index++) {
        const rl_piece piece = rl_piece_at(loop, index);
        if (job->kind == RL_MAP_MOVE)
            rl_cpu_move_row(start_of(loop, piece, 0), operand[0].strides[0],
                            start_of(loop, piece, 1), operand[1].strides[0], operand[0].dtype,
                            piece.count);
        else if (job->kind == RL_MAP_F32)
            map_in_f32(job, piece);
        else if (job->kind == RL_MAP_F64)
            map_in_f64(job, piece);
        else
            for (int64_t i = 0; i < piece.count; i++)
                rl_map_exactly(job, rl_piece_step(loop, piece, i));
    }
    return RL_OK;
}
