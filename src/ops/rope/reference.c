/* Setting up the f64 reference, to write the answer or to judge one. */
#include "ops/rope/reference.h"

#include "ops/rope/call.h"

rl_axes rl_axes_of(int32_t layout, const int64_t *per_dim, int64_t absent) {
    switch (layout) {
    case RL_LAYOUT_BSHD: return (rl_axes){per_dim[0], per_dim[1], per_dim[2], per_dim[3]};
    case RL_LAYOUT_SBHD: return (rl_axes){per_dim[1], per_dim[0], per_dim[2], per_dim[3]};
    case RL_LAYOUT_BHSD: return (rl_axes){per_dim[0], per_dim[2], per_dim[1], per_dim[3]};
    default: return (rl_axes){absent, per_dim[0], per_dim[1], per_dim[2]};
    }
}

static rl_reference_tensor describe(const rl_rope *rope, const rl_tensor *tensor) {
    if (!tensor)
        return (rl_reference_tensor){0};
    return (rl_reference_tensor){tensor->data, rl_axes_of(rope->layout, tensor->strides, 0),
                                 tensor->dtype};
}

static rl_reference_tensor describe_table(const rl_tensor *table) {
    const rl_axes step = {table->strides[0], table->strides[1], 0, table->strides[2]};
    return (rl_reference_tensor){table->data, step, table->dtype};
}

static rl_status make_pair_facts(rl_tensor *out, const rl_rope *rope, rl_device device) {
    const int64_t pairs = rope->slice.pairs;
    RL_TEMPORARY(host);
    RL_TRY(rl_tensor_empty(&host, 2, (int64_t[]){pairs, 3}, RL_I64, RL_CPU));
    int64_t *facts = host.data, pair = 0;
    for (int32_t section = 0; pair < pairs; section++) {
        const int64_t first = pair, size = rope->section_halves ? rope->sections[section] : pairs;
        for (int64_t j = 0; j < size; j++, pair++, facts += 3) {
            facts[0] = rope->slice.interleaved ? 2 * j : 2 * first + j;
            facts[1] = facts[0] + (rope->slice.interleaved ? 1 : size);
            facts[2] = rope->axes ? rope->axes[pair] : 0;
        }
    }
    return rl_tensor_convert(out, &host, RL_I64, device);
}

/* Every plan's frequencies as a matrix, with zeros on the axes that a pair does not follow. */
static rl_status make_matrix(rl_tensor *out, const rl_rope *rope, rl_device device) {
    const int64_t row = rl_max(rope->matrix_heads, 1) * rope->slice.pairs;
    RL_TEMPORARY(host);
    RL_TRY(rl_tensor_empty(&host, 2, (int64_t[]){rope->axis_count, row}, RL_F64, RL_CPU));
    double *matrix = host.data;
    for (int64_t axis = 0; axis < rope->axis_count; axis++)
        for (int64_t i = 0; i < row; i++)
            matrix[axis * row + i] = rope->matrix_heads ? rope->inv_freq[axis * row + i]
                                     : rope->inv_freq && (!rope->axes || rope->axes[i] == axis)
                                         ? rope->inv_freq[i]
                                         : 0;
    return rl_tensor_convert(out, &host, RL_F64, device);
}

/* Without a tolerance, y is written. */
static rl_status run(const rl_rope *rope, const rl_rope_call *call, const rl_tolerance *tolerance,
                     const rl_tensor *wrong, rl_verdict *verdict) {
    const rl_tensor *x = call->x[0];
    *verdict = rl_verdict_empty();
    RL_TEMPORARY(host_positions);
    RL_TRY(rl_rope_positions(&host_positions, rope, call));
    if (rl_tensor_numel(x) == 0)
        return RL_OK;
    RL_TEMPORARY(positions);
    RL_TEMPORARY(pair_facts);
    RL_TEMPORARY(matrix);
    RL_TRY(rl_tensor_convert(&positions, &host_positions, host_positions.dtype, x->device));
    RL_TRY(make_matrix(&matrix, rope, x->device));
    RL_TRY(make_pair_facts(&pair_facts, rope, x->device));
    rl_tensor dense;
    rl_tensor_set_shape(&dense, x->ndim, x->shape, NULL);

    rl_reference job = {
        .size = rl_axes_of(rope->layout, x->shape, 1),
        .index_step = rl_axes_of(rope->layout, dense.strides, 0),
        .x = describe(rope, x),
        .y = describe(rope, call->y[0]),
        .wrong = describe(rope, wrong),
        .cos = describe_table(&rope->cos),
        .sin = describe_table(&rope->sin),
        .positions = positions.dtype == RL_I64 ? positions.data : NULL,
        .coordinates = positions.dtype == RL_F64 ? positions.data : NULL,
        .frequencies = matrix.data,
        .pair_facts = pair_facts.data,
        .axes = rope->axis_count,
        .angle_heads = rl_max(rope->matrix_heads, 1),
        .xpos_scale_base = rope->xpos_scale_base,
        .xpos_center = rope->xpos_center,
        .first_channel = rope->slice.offset,
        .width = 2 * (int64_t)rope->slice.pairs,
        .amplitude = rope->amplitude,
        .backward = call->backward,
        .f32_product = rope->source == RL_FROM_F32_PRODUCT,
        .wide_table = rope->cos.shape[2] == 2 * (int64_t)rope->slice.pairs,
        .has_gaps = call->cu_seqlens || call->grid,
        .judges = tolerance != NULL,
        .tolerance = tolerance ? *tolerance : (rl_tolerance){0},
        .device = x->device,
    };
    for (int32_t axis = 0; call->grid && axis < rope->axis_count; axis++)
        job.grid_start[axis] = call->grid->start[axis];
    return rl_rope_kernels_of(x->device)->reference(&job, verdict);
}

static rl_status require_like_x(const rl_tensor *tensor, const char *name, const rl_tensor *x) {
    RL_TRY(rl_tensor_use_on(tensor, name, x->device));
    RL_REQUIRE(rl_tensor_has_shape(tensor, x->ndim, x->shape),
               "%s must have the shape of x (%s), got %s", name, rl_tensor_text(x).text,
               rl_tensor_text(tensor).text);
    return RL_OK;
}

static rl_status require_call(const rl_rope *rope, const rl_rope_call *call) {
    RL_TRY(rl_rope_require_inputs(rope, call, true));
    RL_REQUIRE(!call->x[1] && !call->stream, "the reference takes one tensor, and no stream");
    return require_like_x(call->y[0], "y", call->x[0]);
}

rl_status rl_rope_reference(const rl_rope *rope, const rl_rope_call *call) {
    RL_TRY(require_call(rope, call));
    const rl_tensor *y = call->y[0];
    RL_TRY(rl_tensor_use_as_output(y, "y", y->device));
    RL_REQUIRE(y->dtype == RL_F64 && !rl_tensors_overlap(y, call->x[0]),
               "y must be a separate f64 tensor");
    rl_verdict unused;
    return run(rope, call, NULL, NULL, &unused);
}

rl_status rl_rope_check(const rl_rope *rope, const rl_rope_call *call,
                        const rl_tolerance *tolerance, const rl_tensor *wrong,
                        rl_verdict *verdict) {
    RL_TRY(require_call(rope, call));
    RL_TRY(rl_tolerance_require(tolerance));
    RL_REQUIRE(!rl_is_integer(call->y[0]->dtype), "y must have a floating dtype, got %s",
               rl_dtype_name(call->y[0]->dtype));
    if (wrong) {
        RL_TRY(require_like_x(wrong, "wrong", call->x[0]));
        RL_TRY(rl_tensor_use_as_output(wrong, "wrong", wrong->device));
        RL_REQUIRE(rl_fits_f32(wrong->dtype), "wrong must have dtype f32, f16 or bf16");
    }
    return run(rope, call, tolerance, wrong, verdict);
}
