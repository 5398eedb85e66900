/* Every token's position, listed sequence by sequence on the host. The kernels search for theirs;
 * the reference gets them this other way. */
#include "ops/rope/call.h"
#include "ops/rope/reference.h"

static rl_status fetch(rl_tensor *host, const rl_tensor *integers) {
    return integers ? rl_tensor_convert(host, integers, RL_I64, RL_CPU) : RL_OK;
}

static rl_status copy_ids(const rl_tensor *out, const rl_rope *rope, const rl_tensor *ids) {
    rl_tensor source = *ids;
    if (rope->axis_count > 1 && ids->ndim == 2) /* [axes, s] has no batch */
        rl_tensor_set_shape(&source, 3, (int64_t[]){rope->axis_count, 1, ids->shape[1]},
                            (int64_t[]){ids->strides[0], 0, ids->strides[1]});
    RL_TRY(rl_tensor_copy(out, &source));
    const int64_t seq = out->shape[2], count = out->dtype == RL_F64 ? rl_tensor_numel(out) : 0;
    for (int64_t i = 0; i < count; i++)
        if (!(fabs(((const double *)out->data)[i]) < 0x1p63))
            return rl_rope_explain_finding(RL_POSITION_OUT_OF_RANGE, i % seq,
                                           i / seq % out->shape[1]);
    return RL_OK;
}

/* Walks the grid as an odometer does. */
static void list_grid(const rl_tensor *out, const rl_rope_grid *grid) {
    const int64_t batch = out->shape[1], seq = out->shape[2];
    for (int64_t line = 0; line < out->shape[0] * batch; line++) {
        const int64_t axis = line / batch;
        int64_t index[RL_ROPE_MAX_AXES] = {0};
        bool past_end = false;
        for (int32_t dim = 0; dim < grid->ndim; dim++)
            past_end |= grid->shape[dim] == 0;
        for (int64_t s = 0; s < seq; s++) {
            const bool inside = s >= grid->prefix && !past_end;
            const double p = grid->start[axis] + grid->step[axis] * (double)index[grid->axes[axis]];
            if (out->dtype == RL_F64)
                ((double *)out->data)[line * seq + s] = inside ? p : NAN;
            else
                ((int64_t *)out->data)[line * seq + s] = inside ? (int64_t)p : RL_NO_POSITION;
            int32_t dim = grid->ndim - 1;
            for (; inside && dim >= 0 && ++index[dim] == grid->shape[dim]; dim--)
                index[dim] = 0;
            past_end |= dim < 0;
        }
    }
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
    for (; listed < rl_tensor_numel(out); listed++) /* text has one position on every axis */
        positions[listed] = positions[listed - tokens];
    return RL_OK;
}

static rl_status require_in_table(const rl_tensor *positions, int64_t rows, bool has_gaps) {
    rl_report report = {0};
    const int64_t *values = positions->data;
    for (int64_t i = 0; i < rl_tensor_numel(positions); i++)
        if ((values[i] < 0 || values[i] >= rows) && !(has_gaps && values[i] == RL_NO_POSITION))
            rl_report_add(&report, RL_POSITION_OUTSIDE_TABLE, values[i], rows);
    return rl_report_take(&report, rl_rope_explain_finding);
}

rl_status rl_rope_positions(rl_tensor *out, const rl_rope *rope, const rl_rope_call *call) {
    RL_TRY(rl_rope_require_inputs(rope, call, true));
    const rl_axes size = rl_axes_of(rope->layout, call->x[0]->shape, 1);
    RL_TEMPORARY(positions);
    RL_TRY(rl_tensor_empty(&positions, 3, (int64_t[]){rope->axis_count, size.b, size.s},
                           rl_has_fractions(rope, call) ? RL_F64 : RL_I64, RL_CPU));
    if (call->grid)
        list_grid(&positions, call->grid);
    else
        RL_TRY(call->positions ? copy_ids(&positions, rope, call->positions)
                               : count_positions(&positions, call));
    if (rope->table_name)
        RL_TRY(require_in_table(&positions, rope->cos.shape[1], call->cu_seqlens || call->grid));
    rl_tensor_alias(out, &positions);
    return RL_OK;
}
