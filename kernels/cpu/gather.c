/* Selection by a tensor of indices. */
#include "cpu/kernels.h"

/* Stops at a bad index, and gives it back. */
static bool gather_piece(const rl_gather *job, rl_piece piece, int64_t *bad) {
    const rl_loop_operand *out = &job->loop.operand[0], *in = out + 1, *indices = out + 2;
    const int64_t run = indices->strides[0] == 0 ? piece.count : 1;
    for (int64_t i = 0; i < piece.count; i += run) {
        const int64_t index =
            rl_load_index(indices->data, indices->dtype, piece.at.of[2] + i * indices->strides[0]);
        if (index < 0 || index >= job->size) {
            *bad = index;
            return false;
        }
        const int64_t to = piece.at.of[0] + i * out->strides[0];
        const int64_t from = piece.at.of[1] + i * in->strides[0] + index * job->stride;
        rl_cpu_move_row(rl_element_at(out->data, out->dtype, to), out->strides[0],
                        rl_element_at(in->data, in->dtype, from), in->strides[0], in->dtype, run);
    }
    return true;
}

rl_status rl_cpu_gather(const rl_gather *job) {
    const int64_t pieces = rl_piece_count(&job->loop);
    int64_t failed = pieces, bad = 0;
#pragma omp parallel for reduction(min : failed)                                                   \
    num_threads(rl_cpu_threads_if(job->loop.count >= RL_PARALLEL_ELEMENTS))
    for (int64_t index = 0; index < pieces; index++)
        if (!gather_piece(job, rl_piece_at(&job->loop, index), &(int64_t){0}))
            failed = rl_min(failed, index);
    /* The first failure is repeated alone, so that the message does not depend on the threads. */
    if (failed < pieces && !gather_piece(job, rl_piece_at(&job->loop, failed), &bad))
        return rl_explain_bad_index(0, bad, job->size);
    return RL_OK;
}
