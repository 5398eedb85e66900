/* Reductions. The inner loop runs along memory, whether that dimension is folded or kept. */
#include "cpu/kernels.h"

/* Independent totals, so that additions overlap and vectorise. */
enum { LANES = 8 };

/* These two are called with a constant operation. */
RL_INLINE double fold_along(rl_op op, double total, const double *row, int64_t count) {
    int64_t done = 0;
    if (count >= LANES) {
        double lanes[LANES];
        memcpy(lanes, row, sizeof lanes);
        for (done = LANES; done + LANES <= count; done += LANES)
            for (int32_t lane = 0; lane < LANES; lane++)
                lanes[lane] = rl_fold(op, lanes[lane], row[done + lane]);
        for (int32_t lane = 0; lane < LANES; lane++)
            total = rl_fold(op, total, lanes[lane]);
    }
    for (; done < count; done++)
        total = rl_fold(op, total, row[done]);
    return total;
}

RL_INLINE void fold_across(rl_op op, double *restrict totals, const double *row, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        totals[i] = rl_fold(op, totals[i], row[i]);
}

/* Folds the steps from `step` to before `end` of one kept element. */
RL_VECTORISED static double fold_element(const rl_reduction *job, int64_t element, int64_t step,
                                         int64_t end) {
    const rl_loop_operand *in = &job->folded.operand[0];
    const int64_t base = rl_loop_locate(&job->kept, element).of[0], width = job->folded.shape[0];
    double buffer[RL_PIECE], total = rl_fold_start(job->op);
    while (step < end) {
        const int64_t count = rl_min(rl_min(RL_PIECE, end - step), width - step % width);
        const int64_t at = base + rl_loop_locate(&job->folded, step).of[0];
        const double *row = rl_cpu_read_f64(buffer, rl_element_at(in->data, in->dtype, at),
                                            in->dtype, in->strides[0], count);
        total = job->op == RL_OP_ADD   ? fold_along(RL_OP_ADD, total, row, count)
                : job->op == RL_OP_MAX ? fold_along(RL_OP_MAX, total, row, count)
                                       : fold_along(RL_OP_MIN, total, row, count);
        step += count;
    }
    return total;
}

/* The same for a piece of the kept elements at once. */
RL_VECTORISED static void fold_piece(const rl_reduction *job, rl_piece piece, int64_t step,
                                     int64_t end, double *totals) {
    const rl_loop_operand *in = &job->kept.operand[0];
    double buffer[RL_PIECE];
    for (int64_t i = 0; i < piece.count; i++)
        totals[i] = rl_fold_start(job->op);
    for (; step < end; step++) {
        const int64_t at = piece.at.of[0] + rl_loop_locate(&job->folded, step).of[0];
        const double *row = rl_cpu_read_f64(buffer, rl_element_at(in->data, in->dtype, at),
                                            in->dtype, in->strides[0], piece.count);
        if (job->op == RL_OP_ADD)
            fold_across(RL_OP_ADD, totals, row, piece.count);
        else if (job->op == RL_OP_MAX)
            fold_across(RL_OP_MAX, totals, row, piece.count);
        else
            fold_across(RL_OP_MIN, totals, row, piece.count);
    }
}

rl_status rl_cpu_reduce(const rl_reduction *job) {
    const int64_t kept = job->kept.count, folded = job->folded.count;
    const int64_t length = rl_ceil_div(folded, job->parts);
    /* A short row does not repay the call that reads it. */
    const bool along = rl_folds_neighbours(job)
                           ? job->folded.shape[0] >= rl_min(LANES, job->kept.shape[0])
                           : job->kept.shape[0] < rl_min(LANES, job->folded.shape[0]);
    const int64_t tasks = along ? kept : rl_piece_count(&job->kept);
#pragma omp parallel for num_threads(rl_cpu_threads_if(RL_PARALLEL_ELEMENTS <= kept * folded))
    for (int64_t i = 0; i < tasks * job->parts; i++) {
        const int64_t part = i / tasks, task = i % tasks;
        const int64_t first = part * length, end = rl_min(first + length, folded);
        double *out = job->out + part * kept;
        if (along) {
            out[task] = fold_element(job, task, first, end);
        } else {
            const rl_piece piece = rl_piece_at(&job->kept, task);
            fold_piece(job, piece, first, end, out + piece.first);
        }
    }
    return RL_OK;
}
