/* A plan's tables: freqs, cos and sin, or cos_sin, brought to one form. */
#include "core/tensor.h"
#include "ops/rope/plan.h"

static rl_status require_one_source(const rl_rope_options *options, const char *table) {
    const struct {
        const char *name;
        bool given;
    } rivals[] = {
        {"freqs", options->freqs},
        {"cos", options->cos},
        {"cos_sin", options->cos_sin},
        {"inv_freq", options->inv_freq},
        {"base", options->base != 0},
        {"scaling", options->scaling.type != RL_SCALING_NONE},
        {"angles = \"f32\"", options->angles == RL_ANGLES_F32},
    };
    for (size_t i = 0; i < sizeof rivals / sizeof *rivals; i++)
        RL_REQUIRE(!rivals[i].given || strcmp(rivals[i].name, table) == 0,
                   "%s and %s cannot both be given: a table already holds the angles", table,
                   rivals[i].name);
    return RL_OK;
}

static rl_status require_values(const rl_tensor *table, const char *name) {
    RL_TRY(rl_tensor_use(table, name));
    RL_REQUIRE(rl_fits_f32(table->dtype), "%s must have dtype f32, f16 or bf16, got %s", name,
               rl_dtype_name(table->dtype));
    return RL_OK;
}

/* `batch_dim` is -1 where there is none. */
static void adopt(rl_tensor *out, const rl_tensor *table, int32_t batch_dim, int32_t row_dim) {
    const int32_t last = table->ndim - 1;
    const int64_t batch = batch_dim < 0 ? 1 : table->shape[batch_dim];
    const int64_t shape[] = {batch, table->shape[row_dim], table->shape[last]};
    const int64_t strides[] = {batch > 1 ? table->strides[batch_dim] : 0, table->strides[row_dim],
                               table->strides[last]};
    rl_tensor_alias(out, table);
    rl_tensor_set_shape(out, 3, shape, strides);
}

static bool has_width(const rl_tensor *table, int64_t pairs) {
    const int64_t width = table->shape[table->ndim - 1];
    return width == pairs || width == 2 * pairs;
}

static rl_status adopt_freqs(rl_rope *rope, const rl_tensor *freqs) {
    const int32_t pairs = rope->slice.pairs;
    RL_TRY(require_values(freqs, "freqs"));
    const bool padded = freqs->ndim == 4 && freqs->shape[1] == 1 && freqs->shape[2] == 1;
    RL_REQUIRE((freqs->ndim == 2 || padded) && freqs->shape[freqs->ndim - 1] == 2 * (int64_t)pairs,
               "freqs must have shape [S, %d] or [S, 1, 1, %d] to match rotary_dim, got %s",
               2 * pairs, 2 * pairs, rl_tensor_text(freqs).text);
    adopt(&rope->cos, freqs, -1, 0);
    return RL_OK;
}

static rl_status adopt_cos_and_sin(rl_rope *rope, const rl_tensor *cos, const rl_tensor *sin) {
    const int32_t pairs = rope->slice.pairs;
    RL_TRY(require_values(cos, "cos"));
    RL_TRY(rl_tensor_use_on(sin, "sin", cos->device));
    RL_REQUIRE(rl_tensor_has_shape(sin, cos->ndim, cos->shape) && sin->dtype == cos->dtype,
               "sin must have the shape and dtype of cos (%s %s), got %s %s",
               rl_tensor_text(cos).text, rl_dtype_name(cos->dtype), rl_tensor_text(sin).text,
               rl_dtype_name(sin->dtype));
    rope->per_token = cos->ndim == 3 || (cos->ndim == 4 && cos->shape[2] == 1);
    RL_REQUIRE((cos->ndim == 2 || rope->per_token) && has_width(cos, pairs),
               "cos must have shape [S, w], [batch, seq, w] or [batch, seq, 1, w], with w %d or %d "
               "to match rotary_dim, got %s",
               pairs, 2 * pairs, rl_tensor_text(cos).text);
    adopt(&rope->cos, cos, rope->per_token ? 0 : -1, rope->per_token);
    adopt(&rope->sin, sin, rope->per_token ? 0 : -1, rope->per_token);
    return RL_OK;
}

static rl_status adopt_cos_sin(rl_rope *rope, const rl_tensor *table) {
    const int32_t pairs = rope->slice.pairs;
    RL_TRY(require_values(table, "cos_sin"));
    RL_REQUIRE(table->ndim == 2 && table->shape[1] == 2 * (int64_t)pairs,
               "cos_sin must have shape [S, %d] to match rotary_dim, got %s", 2 * pairs,
               rl_tensor_text(table).text);
    RL_TEMPORARY(whole);
    adopt(&whole, table, -1, 0);
    RL_TRY(rl_tensor_narrow(&rope->cos, &whole, 2, 0, pairs));
    return rl_tensor_narrow(&rope->sin, &whole, 2, pairs, pairs);
}

rl_status rl_rope_adopt_tables(rl_rope *rope, const rl_rope_options *options) {
    RL_REQUIRE(!options->cos == !options->sin, "cos and sin must be given together");
    rope->table_name = options->freqs     ? "freqs"
                       : options->cos     ? "cos"
                       : options->cos_sin ? "cos_sin"
                                          : NULL;
    if (!rope->table_name)
        return RL_OK;
    RL_TRY(require_one_source(options, rope->table_name));
    rope->source = options->freqs ? RL_FROM_ANGLE_TABLE : RL_FROM_COS_SIN;
    if (options->freqs)
        return adopt_freqs(rope, options->freqs);
    return options->cos ? adopt_cos_and_sin(rope, options->cos, options->sin)
                        : adopt_cos_sin(rope, options->cos_sin);
}
