/* Everything about a call that memory safety or a right answer depends on. */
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
    RL_TRY(require_integers(ids, "positions", x->device));
    const long long batch = x->shape[RL_BATCH], seq = x->shape[RL_SEQ];
    const int32_t first = rope->axes && ids->ndim > 1, dims = ids->ndim - first;
    const bool fits = (dims == 1 || dims == 2) && ids->shape[ids->ndim - 1] == seq &&
                      (!first || ids->shape[0] == RL_POSITION_AXES) &&
                      (dims == 1 || ids->shape[first] == batch || ids->shape[first] == 1);
    const char *axes = rope->axes ? "3, " : "";
    RL_REQUIRE(fits, "positions must have shape [%s%lld, %lld] or [%s%lld], got %s", axes, batch,
               seq, axes, seq, rl_tensor_text(ids).text);
    return RL_OK;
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
    const bool plain = !call->positions && !call->offsets && !call->cu_seqlens && call->cp_size < 2;
    if (rope->per_token) {
        RL_REQUIRE(plain && !call->offset, "cos has a row for each token, so positions, offset, "
                                           "cu_seqlens and cp cannot apply");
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
    RL_TRY(call->positions ? require_ids(rope, call, &x) : require_counting(rope, call, &x));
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
