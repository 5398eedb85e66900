/* Every token's position, listed sequence by sequence on the host. The kernels search for theirs;
 * the reference gets them this other way. */
#include "ops/rope/call.h"
#include "ops/rope/reference.h"

static rl_status fetch(rl_tensor *host, const rl_tensor *integers) {
    return integers ? rl_tensor_convert(host, integers, RL_I64, RL_CPU) : RL_OK;
}

static rl_status copy_ids(const rl_tensor *out, const rl_rope *rope, const rl_tensor *ids) {
    rl_tensor source = *ids;
    if (rope->axes && ids->ndim == 2) /* [3, s] has no batch */
        rl_tensor_set_shape(&source, 3, (int64_t[]){3, 1, ids->shape[1]},
                            (int64_t[]){ids->strides[0], 0, ids->strides[1]});
    return rl_tensor_copy(out, &source);
}

/* Lists the part of one sequence that this rank holds. */
static void list_sequence(int64_t *out, int64_t held, int64_t offset, const rl_rope_call *call) {
    const int64_t ranks = call->cp_size, chunk = held / 2;
    for (int64_t j = 0; j < held; j++) {
        int64_t index = j;
        if (ranks > 1 && j < chunk)
            index = call->cp_rank * chunk + j;
        else if (ranks > 1)
            index = (2 * ranks - 1 - call->cp_rank) * chunk + j - chunk;
        out[j] = (int64_t)((uint64_t)offset + (uint64_t)index);
    }
}

static rl_status require_boundaries(const int64_t *cu, int64_t sequences, int64_t tokens,
                                    int64_t ranks) {
    rl_report report = {0};
    if (cu[0] != 0)
        rl_report_add(&report, RL_BOUNDARY_FIRST_NOT_ZERO, cu[0], 0);
    for (int64_t n = 1; n <= sequences; n++) {
        if (cu[n] < cu[n - 1])
            rl_report_add(&report, RL_BOUNDARY_DECREASES, cu[n], 0);
        else if (cu[n] > tokens)
            rl_report_add(&report, RL_BOUNDARY_PAST_END, cu[n], tokens);
        else if (ranks > 1 && cu[n - 1] >= 0 && (cu[n] - cu[n - 1]) % (2 * ranks) != 0)
            rl_report_add(&report, RL_BOUNDARY_UNEVEN_CHUNKS, cu[n] - cu[n - 1], 2 * ranks);
    }
    return rl_report_take(&report, rl_rope_explain_finding);
}

static rl_status count_positions(const rl_tensor *out, const rl_rope_call *call) {
    RL_TEMPORARY(offsets);
    RL_TEMPORARY(boundaries);
    RL_TRY(fetch(&offsets, call->offsets));
    RL_TRY(fetch(&boundaries, call->cu_seqlens));
    const int64_t *cu = boundaries.data, *offset = offsets.data;
    const int64_t seq = out->shape[2], tokens = out->shape[1] * seq;
    const int64_t sequences = cu ? boundaries.shape[0] - 1 : out->shape[1];
    const int64_t ranks = rl_max(call->cp_size, 1);
    if (cu)
        RL_TRY(require_boundaries(cu, sequences, seq * ranks, ranks));

    int64_t *positions = out->data, listed = 0;
    for (int64_t n = 0; n < sequences && listed < tokens; n++) {
        const int64_t held = cu ? (cu[n + 1] - cu[n]) / ranks : seq;
        list_sequence(positions + listed, held, offset ? offset[n] : call->offset, call);
        listed += held;
    }
    for (; listed < tokens; listed++)
        positions[listed] = RL_NO_POSITION;
    for (; listed < rl_tensor_numel(out); listed++) /* text has one position on all three axes */
        positions[listed] = positions[listed - tokens];
    return RL_OK;
}

static rl_status require_in_table(const rl_tensor *positions, int64_t rows, bool packed) {
    rl_report report = {0};
    const int64_t *values = positions->data;
    for (int64_t i = 0; i < rl_tensor_numel(positions); i++)
        if ((values[i] < 0 || values[i] >= rows) && !(packed && values[i] == RL_NO_POSITION))
            rl_report_add(&report, RL_POSITION_OUTSIDE_TABLE, values[i], rows);
    return rl_report_take(&report, rl_rope_explain_finding);
}

rl_status rl_rope_positions(rl_tensor *out, const rl_rope *rope, const rl_rope_call *call) {
    RL_TRY(rl_rope_require_inputs(rope, call, true));
    const rl_axes size = rl_axes_of(rope->layout, call->x[0]->shape, 1);
    RL_TEMPORARY(positions);
    RL_TRY(rl_tensor_empty(&positions, 3, (int64_t[]){rope->axes ? 3 : 1, size.b, size.s}, RL_I64,
                           RL_CPU));
    RL_TRY(call->positions ? copy_ids(&positions, rope, call->positions)
                           : count_positions(&positions, call));
    if (rope->table_name)
        RL_TRY(require_in_table(&positions, rope->cos.shape[1], call->cu_seqlens != NULL));
    rl_tensor_alias(out, &positions);
    return RL_OK;
}
