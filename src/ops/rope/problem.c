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

static void describe_operand(rl_rope_operand *operand, int32_t layout, const rl_tensor *x,
                             const rl_tensor *y) {
    rl_tensor dense;
    if (!y) {
        dense.data = NULL;
        rl_tensor_set_shape(&dense, x->ndim, x->shape, NULL);
        y = &dense;
    }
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
        const int32_t first = rope->axes != NULL;
        positions.ids_axis_stride = first ? ids->strides[0] : 0;
        positions.ids_batch_stride = ids->ndim - first == 2 ? stride_of_dim(ids, first) : 0;
    }
    return positions;
}

static rl_rope_table describe_table(const rl_tensor *table) {
    return (rl_rope_table){table->data, table->strides[0], table->strides[1], table->strides[2]};
}

static uint32_t features_used(const rl_rope *rope, const rl_rope_call *call) {
    return (call->offset ? RL_USES_OFFSET : 0) | (call->positions ? RL_USES_IDS : 0) |
           (call->offsets ? RL_USES_OFFSETS : 0) | (call->cu_seqlens ? RL_USES_BOUNDARIES : 0) |
           (call->cp_size > 1 ? RL_USES_RANKS : 0) | (rope->axes ? RL_USES_AXES : 0) |
           (rope->source == RL_FROM_F32_PRODUCT ? RL_USES_F32_ANGLES : 0) |
           (rope->table_name ? RL_USES_TABLES : 0) | (rope->per_token ? RL_USES_TOKEN_TABLES : 0);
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
                   .has_axes = rope->axes != NULL,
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
    };
    rl_rope_operand *operand = problem->operand;
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS && call->x[i]; i++)
        if (rl_tensor_numel(call->x[i]) > 0)
            describe_operand(operand++, rope->layout, call->x[i],
                             call->inplace ? call->x[i] : call->y[i]);
    return rl_rope_constants(rope, x->device, &problem->angles);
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
