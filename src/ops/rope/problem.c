/* From a checked call to the kernels' description of it. */
#include "ops/rope/call.h"

/* Where each layout keeps batch, seq, head and channel; -1 where it has no such dimension. */
static const int32_t layout_dims[][RL_ROPE_DIMS] = {
    [RL_LAYOUT_BSHD] = {0, 1, 2, 3},
    [RL_LAYOUT_SBHD] = {1, 0, 2, 3},
    [RL_LAYOUT_BHSD] = {0, 2, 1, 3},
    [RL_LAYOUT_THD] = {-1, 0, 1, 2},
};

static int64_t size_of_dim(const rl_tensor *tensor, int32_t dim) {
    return dim < 0 ? 1 : tensor->shape[dim];
}

static int64_t stride_of_dim(const rl_tensor *tensor, int32_t dim) {
    return size_of_dim(tensor, dim) > 1 ? tensor->strides[dim] : 0;
}

rl_tensor rl_rope_canonical(int32_t layout, const rl_tensor *tensor) {
    rl_tensor view = *tensor;
    view.ndim = RL_ROPE_DIMS;
    for (int32_t i = 0; i < RL_ROPE_DIMS; i++) {
        view.shape[i] = size_of_dim(tensor, layout_dims[layout][i]);
        view.strides[i] = stride_of_dim(tensor, layout_dims[layout][i]);
    }
    return view;
}

static void describe_operand(rl_rope_operand *operand, int32_t layout, const rl_rope_call *call,
                             int32_t index) {
    const rl_tensor *x = call->x[index], *y = call->inplace ? x : call->y[index];
    rl_tensor dense;
    if (!y) {
        dense.data = NULL;
        rl_tensor_set_shape(&dense, x->ndim, x->shape, NULL);
        y = &dense;
    }
    operand->is_key = index == 1;
    operand->x = x->data;
    operand->y = y->data;
    operand->heads = (int32_t)x->shape[layout_dims[layout][RL_HEAD]];
    for (int32_t i = 0; i < RL_ROPE_DIMS; i++) {
        operand->x_strides[i] = stride_of_dim(x, layout_dims[layout][i]);
        operand->y_strides[i] = stride_of_dim(y, layout_dims[layout][i]);
    }
}

static rl_integers describe_integers(const rl_tensor *tensor) {
    if (!tensor)
        return (rl_integers){0};
    return (rl_integers){tensor->data, stride_of_dim(tensor, tensor->ndim - 1), tensor->dtype};
}

static rl_rope_places describe_positions(const rl_rope *rope, const rl_rope_call *call) {
    const rl_tensor *ids = call->positions;
    rl_rope_places positions = {
        .counted_from_offset = !ids && !call->offsets && !call->cu_seqlens && call->cp_size < 2,
        .offset = call->offset,
        .ids = describe_integers(ids),
        .offsets = describe_integers(call->offsets),
        .boundaries = describe_integers(call->cu_seqlens),
        .sequences = call->cu_seqlens ? (int32_t)call->cu_seqlens->shape[0] - 1 : 0,
        .cp_rank = call->cp_rank,
        .cp_size = rl_divider_make(call->cp_size ? call->cp_size : 1),
    };
    if (ids && ids->ndim > 1) {
        const int32_t first = rl_ids_have_axes(rope, ids);
        positions.ids_axis_stride = first ? stride_of_dim(ids, 0) : 0;
        positions.ids_batch_stride = ids->ndim - first == 2 ? stride_of_dim(ids, first) : 0;
    }
    return positions;
}

static rl_rope_table describe_table(const rl_tensor *table) {
    return (rl_rope_table){table->data, table->strides[0], table->strides[1], table->strides[2]};
}

static void describe_grid(rl_token_grid *out, const rl_rope *rope, const rl_rope_grid *grid) {
    int64_t strides[RL_ROPE_MAX_AXES], tokens = 1;
    for (int32_t dim = grid->ndim - 1; dim >= 0; dim--) {
        strides[dim] = tokens;
        tokens *= grid->shape[dim];
    }
    out->prefix = (uint32_t)grid->prefix;
    out->tokens = (uint32_t)tokens;
    for (int32_t axis = 0; axis < rope->axis_count && tokens > 0; axis++) {
        const int32_t dim = grid->axes[axis];
        out->axis[axis] =
            (rl_grid_axis){rl_divider_make(strides[dim]), rl_divider_make(grid->shape[dim]),
                           grid->start[axis], grid->step[axis]};
    }
}

static uint32_t features_used(const rl_rope *rope, const rl_rope_call *call) {
    return rope->uses | (call->offset ? RL_USES_OFFSET : 0) | (call->positions ? RL_USES_IDS : 0) |
           (call->offsets ? RL_USES_OFFSETS : 0) | (call->cu_seqlens ? RL_USES_BOUNDARIES : 0) |
           (call->cp_size > 1 ? RL_USES_RANKS : 0) | (call->grid ? RL_USES_GRID : 0) |
           (rl_has_fractions(rope, call) ? RL_USES_FRACTIONS : 0);
}

rl_status rl_rope_describe(rl_rope_problem *problem, const rl_rope *rope,
                           const rl_rope_call *call) {
    const rl_tensor *x = call->x[0];
    *problem = (rl_rope_problem){
        .slice = rope->slice,
        .batch = (int32_t)size_of_dim(x, layout_dims[rope->layout][RL_BATCH]),
        .seq = (int32_t)size_of_dim(x, layout_dims[rope->layout][RL_SEQ]),
        .backward = call->backward,
        .inplace = call->inplace,
        .angles = {.source = rope->source,
                   .amplitude = (float)rope->amplitude,
                   .has_axes = rope->axis_count > 1,
                   .full_width = rope->table_name && rope->cos.shape[2] > rope->slice.pairs,
                   .per_token = rope->per_token,
                   .cos = describe_table(&rope->cos),
                   .sin = describe_table(&rope->sin),
                   .rows = rope->cos.shape[1],
                   .table_dtype = rope->cos.dtype},
        .positions = describe_positions(rope, call),
        .dtype = x->dtype,
        .device = x->device,
        .stream = call->stream,
        .uses = features_used(rope, call),
        .axes = {.count = rope->axis_count, .center = rope->xpos_center},
    };
    rl_rope_operand *operand = problem->operand;
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS && call->x[i]; i++)
        if (rl_tensor_numel(call->x[i]) > 0)
            describe_operand(operand++, rope->layout, call, i);
    for (int32_t axis = 0, end = 0; axis < RL_ROPE_MAX_AXES; axis++) {
        end = rope->section_halves ? end + rope->sections[axis] : rope->slice.pairs;
        problem->axes.run_ends[axis] = end;
    }
    if (call->grid)
        describe_grid(&problem->grid, rope, call->grid);
    return rl_rope_constants(rope, problem);
}

void rl_treat_batch_as_heads(rl_rope_problem *problem) {
    if (problem->operand[0].heads != 1 || problem->operand[1].heads > 1 ||
        !rl_sequences_share_angles(problem))
        return;
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS && problem->operand[i].heads; i++) {
        rl_rope_operand *operand = &problem->operand[i];
        operand->heads = problem->batch;
        operand->x_strides[RL_HEAD] = operand->x_strides[RL_BATCH];
        operand->y_strides[RL_HEAD] = operand->y_strides[RL_BATCH];
        operand->x_strides[RL_BATCH] = operand->y_strides[RL_BATCH] = 0;
    }
    problem->batch = 1;
}
