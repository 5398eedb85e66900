/* Checking where a call puts its tokens. */
#include "ops/rope/call.h"

#include <stdio.h>

static rl_status require_integers(const rl_tensor *tensor, const char *name, rl_device device) {
    RL_TRY(rl_tensor_use_on(tensor, name, device));
    RL_REQUIRE(rl_is_index(tensor->dtype), "%s must have dtype i32 or i64, got %s", name,
               rl_dtype_name(tensor->dtype));
    return RL_OK;
}

static rl_status require_ids(const rl_rope *rope, const rl_rope_call *call, const rl_tensor *x) {
    const rl_tensor *ids = call->positions;
    RL_REQUIRE(!call->offset && !call->offsets && !call->cu_seqlens && !call->cp_size,
               "positions places every token, so offset, cu_seqlens and cp cannot go with it");
    RL_TRY(rl_tensor_use_on(ids, "positions", x->device));
    RL_REQUIRE(rl_is_index(ids->dtype) || ids->dtype == RL_F32 || ids->dtype == RL_F64,
               "positions must have dtype i32 or i64, got %s; for fractions, use f32 or f64",
               rl_dtype_name(ids->dtype));
    const long long batch = x->shape[RL_BATCH], seq = x->shape[RL_SEQ];
    const int32_t first = rl_ids_have_axes(rope, ids), dims = ids->ndim - first;
    if ((dims == 1 || dims == 2) && ids->shape[ids->ndim - 1] == seq &&
        (!first || ids->shape[0] == rope->axis_count) &&
        (dims == 1 || ids->shape[first] == batch || ids->shape[first] == 1))
        return RL_OK;
    char axes[16] = "";
    if (rope->positions_have_axes)
        snprintf(axes, sizeof axes, "%d, ", rope->axis_count);
    return RL_FAIL(RL_ERROR_ARGUMENT,
                   "positions must have shape [%s%lld, %lld] or [%s%lld], got %s", axes, batch, seq,
                   axes, seq, rl_tensor_text(ids).text);
}

static rl_status require_counting(const rl_rope *rope, const rl_rope_call *call,
                                  const rl_tensor *x) {
    const long long seq = x->shape[RL_SEQ];
    long long sequences = x->shape[RL_BATCH];
    const rl_tensor *boundaries = call->cu_seqlens;
    if (boundaries) {
        RL_REQUIRE(rope->layout == RL_LAYOUT_THD, "cu_seqlens needs a plan with layout thd");
        RL_TRY(require_integers(boundaries, "cu_seqlens", x->device));
        RL_REQUIRE(
            boundaries->ndim == 1 && boundaries->shape[0] >= 1 && boundaries->shape[0] <= INT32_MAX,
            "cu_seqlens must have shape [sequences + 1], got %s", rl_tensor_text(boundaries).text);
        sequences = boundaries->shape[0] - 1;
    }
    if (call->offsets) {
        RL_REQUIRE(!call->offset, "offset and offsets cannot both be given");
        RL_TRY(require_integers(call->offsets, "offset", x->device));
        RL_REQUIRE(call->offsets->ndim == 1 && call->offsets->shape[0] == sequences,
                   "offset must have one value for each sequence, shape [%lld], got %s", sequences,
                   rl_tensor_text(call->offsets).text);
    }
    const long long ranks = call->cp_size ? call->cp_size : 1;
    RL_REQUIRE(call->cp_rank >= 0 && call->cp_rank < ranks,
               "cp's rank must be from 0 to its size - 1 (%lld), got %d", ranks - 1, call->cp_rank);
    RL_REQUIRE(seq * ranks <= INT32_MAX, "cp's size makes the whole sequence 2^31 tokens or more");
    RL_REQUIRE(ranks == 1 || boundaries || seq % 2 == 0,
               "with cp, a rank holds two equal chunks, so seq must be even, got %lld", seq);
    return RL_OK;
}

static rl_status require_grid(const rl_rope *rope, const rl_rope_call *call, const rl_tensor *x) {
    const rl_rope_grid *grid = call->grid;
    RL_REQUIRE_UNUSED(grid->reserved);
    RL_REQUIRE(
        !call->positions && !call->offset && !call->offsets && !call->cu_seqlens && !call->cp_size,
        "grid places every token, so positions, offset, cu_seqlens and cp cannot go with it");
    RL_REQUIRE(grid->ndim >= 1 && grid->ndim <= RL_ROPE_MAX_AXES,
               "grid's shape must have 1 to %d dimensions, got %d", RL_ROPE_MAX_AXES, grid->ndim);
    double tokens = 1;
    for (int32_t dim = 0; dim < grid->ndim; dim++) {
        RL_REQUIRE(grid->shape[dim] >= 0 && grid->shape[dim] <= INT32_MAX,
                   "grid's shape must have sizes from 0 to 2^31 - 1, got %lld",
                   (long long)grid->shape[dim]);
        tokens *= (double)grid->shape[dim];
    }
    RL_REQUIRE(
        grid->prefix >= 0 && (double)grid->prefix + tokens <= (double)x->shape[RL_SEQ],
        "grid has %.0f tokens after a prefix of %lld, which do not fit in a sequence of %lld",
        tokens, (long long)grid->prefix, (long long)x->shape[RL_SEQ]);
    for (int32_t axis = 0; axis < rope->axis_count; axis++) {
        const int32_t dim = grid->axes[axis];
        RL_REQUIRE(dim >= 0 && dim < grid->ndim,
                   "grid's axes must each be a dimension of its shape, from 0 to %d, got %d",
                   grid->ndim - 1, dim);
        const double reach =
            fabs(grid->start[axis]) + fabs(grid->step[axis]) * (double)grid->shape[dim];
        RL_REQUIRE(reach <= 0x1p53,
                   "grid's coordinates must stay within 2^53, got a start of %g and a step of %g",
                   grid->start[axis], grid->step[axis]);
    }
    return RL_OK;
}

rl_status rl_rope_require_places(const rl_rope *rope, const rl_rope_call *call,
                                 const rl_tensor *x) {
    RL_TRY(call->grid        ? require_grid(rope, call, x)
           : call->positions ? require_ids(rope, call, x)
                             : require_counting(rope, call, x));
    if (!rl_has_fractions(rope, call))
        return RL_OK;
    RL_REQUIRE(!rope->table_name, "%s, since %s has rows only for whole positions",
               call->grid ? "grid's start and step must be whole"
                          : "positions must have dtype i32 or i64",
               rope->table_name);
    RL_REQUIRE(rope->top_frequency <= RL_MAX_FRACTION_FREQUENCY,
               "positions with fractions need frequencies of at most 2^20, but the plan has %g",
               rope->top_frequency);
    return RL_OK;
}
