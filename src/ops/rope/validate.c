/* Everything about a call's tensors that memory safety or a right answer depends on. */
#include "ops/rope/call.h"

static const char *const layout_shapes[] = {
    [RL_LAYOUT_BSHD] = "bshd: [batch, seq, heads, head_dim]",
    [RL_LAYOUT_SBHD] = "sbhd: [seq, batch, heads, head_dim]",
    [RL_LAYOUT_BHSD] = "bhsd: [batch, heads, seq, head_dim]",
    [RL_LAYOUT_THD] = "thd: [tokens, heads, head_dim]",
};

static const char *input_name(const rl_rope_call *call, int32_t i) {
    return !call->x[1] ? "x" : i == 0 ? "q" : "k";
}

static rl_status require_input(const rl_rope *rope, const rl_tensor *x, const char *name,
                               bool allow_f64) {
    RL_TRY(rl_tensor_use(x, name));
    RL_REQUIRE(rl_fits_f32(x->dtype) || (allow_f64 && x->dtype == RL_F64),
               "%s must have dtype f32, f16 or bf16, got %s", name, rl_dtype_name(x->dtype));
    RL_REQUIRE(x->ndim == (rope->layout == RL_LAYOUT_THD ? 3 : 4),
               "%s must have the shape of layout %s, got %s", name, layout_shapes[rope->layout],
               rl_tensor_text(x).text);
    RL_REQUIRE(x->shape[x->ndim - 1] == rope->slice.head_dim,
               "%s must have head_dim (%d) as its last dimension, got shape %s", name,
               rope->slice.head_dim, rl_tensor_text(x).text);
    RL_REQUIRE(rl_max(x->shape[0], rl_max(x->shape[1], x->shape[2])) <= INT32_MAX / 2,
               "%s must have every dimension below 2^30, got shape %s", name,
               rl_tensor_text(x).text);
    return RL_OK;
}

static rl_status require_second_input(const rl_rope *rope, const rl_rope_call *call,
                                      const rl_tensor *first) {
    const rl_tensor *k = call->x[1];
    RL_TRY(require_input(rope, k, "k", false));
    RL_TRY(rl_tensor_use_on(k, "k", first->device));
    RL_REQUIRE(k->dtype == first->dtype, "k must have the dtype of q (%s), got %s",
               rl_dtype_name(first->dtype), rl_dtype_name(k->dtype));
    const rl_tensor second = rl_rope_canonical(rope->layout, k);
    RL_REQUIRE(second.shape[RL_BATCH] == first->shape[RL_BATCH] &&
                   second.shape[RL_SEQ] == first->shape[RL_SEQ],
               "q and k may differ only in their heads, but have shapes %s and %s",
               rl_tensor_text(call->x[0]).text, rl_tensor_text(k).text);
    return RL_OK;
}

static rl_status require_heads(const rl_rope *rope, const rl_rope_call *call) {
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS && call->x[i]; i++) {
        const long long heads = rl_rope_canonical(rope->layout, call->x[i]).shape[RL_HEAD];
        RL_REQUIRE(heads == rope->matrix_heads || heads == 0,
                   "inv_freq has frequencies for each of %d heads, but %s has %lld",
                   rope->matrix_heads, input_name(call, i), heads);
    }
    return RL_OK;
}

static rl_status require_tables(const rl_rope *rope, const rl_rope_call *call, const rl_tensor *x) {
    const rl_tensor *table = &rope->cos;
    const char *name = rope->table_name;
    RL_TRY(rl_tensor_use_on(table, name, x->device));
    if (rope->source == RL_FROM_COS_SIN)
        RL_TRY(rl_tensor_use(&rope->sin, name));
    RL_REQUIRE(table->dtype == RL_F32 || table->dtype == x->dtype || x->dtype == RL_F64,
               "%s must have dtype f32 or the input's (%s), got %s", name, rl_dtype_name(x->dtype),
               rl_dtype_name(table->dtype));
    const long long batch = x->shape[RL_BATCH], seq = x->shape[RL_SEQ], rows = table->shape[1];
    const bool plain =
        !call->positions && !call->grid && !call->offsets && !call->cu_seqlens && call->cp_size < 2;
    if (rope->per_token) {
        RL_REQUIRE(plain && !call->offset, "cos has a row for each token, so positions, offset, "
                                           "cu_seqlens and cp cannot apply, nor can a grid");
        RL_REQUIRE((table->shape[0] == batch || table->shape[0] == 1) && rows == seq,
                   "cos has a row for each token, so its shape must start [%lld, %lld], got %s",
                   batch, seq, rl_tensor_text(table).text);
    } else if (plain && batch * seq > 0) {
        RL_REQUIRE(call->offset >= 0 && call->offset <= rows - seq,
                   "%s has %lld rows, so %lld positions from offset %lld are outside the table",
                   name, rows, seq, (long long)call->offset);
    }
    return RL_OK;
}

rl_status rl_rope_require_inputs(const rl_rope *rope, const rl_rope_call *call, bool allow_f64) {
    RL_REQUIRE(rope && call, "the plan or the call is missing");
    RL_REQUIRE_UNUSED(call->reserved);
    RL_REQUIRE_UNUSED(call->config.reserved);
    RL_TRY(require_input(rope, call->x[0], input_name(call, 0), allow_f64));
    const rl_tensor x = rl_rope_canonical(rope->layout, call->x[0]);
    if (call->x[1])
        RL_TRY(require_second_input(rope, call, &x));
    if (rope->matrix_heads > 1)
        RL_TRY(require_heads(rope, call));
    RL_TRY(rl_rope_require_places(rope, call, &x));
    return rope->table_name ? require_tables(rope, call, &x) : RL_OK;
}

static rl_status require_clear_of_side_inputs(const rl_rope *rope, const rl_rope_call *call,
                                              const rl_tensor *written, const char *name) {
    const struct {
        const rl_tensor *tensor;
        const char *name;
    } read[] = {{call->positions, "positions"},
                {call->offsets, "offset"},
                {call->cu_seqlens, "cu_seqlens"},
                {&rope->cos, rope->table_name},
                {&rope->sin, "sin"}};
    for (size_t i = 0; i < sizeof read / sizeof *read; i++)
        RL_REQUIRE(!read[i].tensor || !read[i].tensor->data ||
                       !rl_tensors_overlap(written, read[i].tensor),
                   "%s overlaps %s in memory", name, read[i].name);
    return RL_OK;
}

static rl_status require_separate_output(const rl_rope_call *call, int32_t i) {
    const rl_tensor *x = call->x[i], *y = call->y[i];
    RL_REQUIRE(rl_tensor_has_shape(y, x->ndim, x->shape),
               "out must have the shape of %s (%s), got %s", input_name(call, i),
               rl_tensor_text(x).text, rl_tensor_text(y).text);
    RL_REQUIRE(y->dtype == x->dtype, "out must have the dtype of %s (%s), got %s",
               input_name(call, i), rl_dtype_name(x->dtype), rl_dtype_name(y->dtype));
    for (int32_t j = 0; j < RL_ROPE_MAX_TENSORS && call->x[j]; j++)
        RL_REQUIRE(!rl_tensors_overlap(y, call->x[j]),
                   "out overlaps %s in memory; to overwrite an input, use inplace",
                   input_name(call, j));
    return RL_OK;
}

rl_status rl_rope_require_outputs(const rl_rope *rope, const rl_rope_call *call) {
    RL_REQUIRE(!call->inplace || (!call->y[0] && !call->y[1]),
               "out and inplace cannot both be given");
    RL_REQUIRE(call->x[1] || !call->y[1], "there are two outputs for one input");
    const rl_tensor *const *written = call->inplace ? call->x : call->y;
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS && call->x[i]; i++) {
        const char *name = call->inplace ? input_name(call, i) : "out";
        RL_TRY(rl_tensor_use_as_output(written[i], name, call->x[0]->device));
        if (!call->inplace)
            RL_TRY(require_separate_output(call, i));
        RL_TRY(require_clear_of_side_inputs(rope, call, written[i], name));
    }
    RL_REQUIRE(!call->x[1] || !rl_tensors_overlap(written[0], written[1]),
               "the outputs for q and k overlap in memory");
    return RL_OK;
}
