/* A plan's frequencies: plain, given, or scaled as Hugging Face's transformers scales them. */
#include "core/tensor.h"
#include "ops/rope/plan.h"

#include <stdlib.h>

enum { MAX_MATRIX_ROW = 1 << 24 };

typedef struct spectrum {
    double *frequency;
    int32_t pairs;
    double base, amplitude;
    double seq_len;
} spectrum;

static double or_default(double value, double otherwise) {
    return value != 0 ? value : otherwise;
}

static double clamp_to_unit(double value) {
    return fmin(1, fmax(0, value));
}

static rl_status require_key(double value, const char *type, const char *key) {
    RL_REQUIRE(value > 0 && isfinite(value), "scaling of type %s needs a positive %s", type, key);
    return RL_OK;
}

static double original_length(const rl_rope_scaling *scaling) {
    return or_default(scaling->original_max_position_embeddings, scaling->max_position_embeddings);
}

/* Without a factor, it is how far the context was stretched. */
static double stretch(const rl_rope_scaling *scaling) {
    return or_default(scaling->factor, scaling->max_position_embeddings / original_length(scaling));
}

static void set_plain(spectrum *s, double base, double divisor) {
    for (int32_t i = 0; i < s->pairs; i++)
        s->frequency[i] = pow(base, -(double)i / s->pairs) / divisor;
}

static rl_status read_values(double *values, const rl_tensor *tensor) {
    rl_tensor host;
    RL_TRY(rl_tensor_wrap(&host, values, tensor->ndim, tensor->shape, NULL, RL_F64, RL_CPU));
    return rl_tensor_copy(&host, tensor);
}

static rl_status read_per_pair(double *values, int32_t pairs, const rl_tensor *tensor,
                               const char *name) {
    RL_TRY(rl_tensor_use(tensor, name));
    const int64_t count = pairs;
    RL_REQUIRE(rl_tensor_has_shape(tensor, 1, &count),
               "%s must have one value for each pair of rotary_dim, shape [%d], got %s", name,
               pairs, rl_tensor_text(tensor).text);
    return read_values(values, tensor);
}

static rl_status scale_none(spectrum *s, const rl_rope_scaling *scaling) {
    (void)scaling;
    set_plain(s, s->base, 1);
    return RL_OK;
}

static rl_status scale_linear(spectrum *s, const rl_rope_scaling *scaling) {
    RL_TRY(require_key(scaling->factor, "linear", "factor"));
    set_plain(s, s->base, scaling->factor);
    return RL_OK;
}

static rl_status scale_dynamic(spectrum *s, const rl_rope_scaling *scaling) {
    const double factor = scaling->factor, trained = scaling->max_position_embeddings;
    RL_TRY(require_key(factor, "dynamic", "factor"));
    RL_TRY(require_key(trained, "dynamic", "max_position_embeddings"));
    const double growth = factor * fmax(s->seq_len, trained) / trained - factor + 1;
    /* A lone pair has frequency 1 at any base, and the exponent would divide by zero. */
    const double exponent = s->pairs > 1 ? s->pairs / (s->pairs - 1.0) : 0;
    set_plain(s, s->base * pow(growth, exponent), 1);
    return RL_OK;
}

static rl_status scale_llama3(spectrum *s, const rl_rope_scaling *scaling) {
    const double low = scaling->low_freq_factor, high = scaling->high_freq_factor;
    RL_TRY(require_key(scaling->factor, "llama3", "factor"));
    RL_TRY(require_key(low, "llama3", "low_freq_factor"));
    RL_TRY(require_key(high, "llama3", "high_freq_factor"));
    RL_TRY(require_key(original_length(scaling), "llama3", "original_max_position_embeddings"));
    RL_REQUIRE(high >= low, "scaling's high_freq_factor must be at least its low_freq_factor");
    set_plain(s, s->base, 1);
    for (int32_t i = 0; i < s->pairs; i++) {
        const double turns = original_length(scaling) * s->frequency[i] / (2 * M_PI);
        const double kept = high > low ? clamp_to_unit((turns - low) / (high - low)) : turns > low;
        s->frequency[i] *= kept + (1 - kept) / scaling->factor;
    }
    return RL_OK;
}

static double yarn_gain(double factor, double weight) {
    return factor > 1 ? 1 + 0.1 * weight * log(factor) : 1;
}

/* The pair, as a real number, that turns this often over the original context. */
static double yarn_pair(const spectrum *s, const rl_rope_scaling *scaling, double turns) {
    return s->pairs * log(original_length(scaling) / (2 * M_PI * turns)) / log(s->base);
}

static rl_status scale_yarn(spectrum *s, const rl_rope_scaling *scaling) {
    RL_TRY(require_key(original_length(scaling), "yarn", "original_max_position_embeddings"));
    const double factor = stretch(scaling);
    RL_TRY(require_key(factor, "yarn", "factor"));
    RL_REQUIRE(s->base > 1, "scaling of type yarn needs a base above 1");
    double low = yarn_pair(s, scaling, or_default(scaling->beta_fast, 32));
    double high = yarn_pair(s, scaling, or_default(scaling->beta_slow, 1));
    low = fmax(scaling->no_truncate ? low : floor(low), 0);
    high = fmin(scaling->no_truncate ? high : ceil(high), 2.0 * s->pairs - 1);
    if (low == high)
        high += 0.001;
    set_plain(s, s->base, 1);
    for (int32_t i = 0; i < s->pairs; i++) {
        const double slowed = clamp_to_unit((i - low) / (high - low));
        s->frequency[i] *= 1 - slowed + slowed / factor;
    }
    const double gain =
        scaling->mscale != 0 && scaling->mscale_all_dim != 0
            ? yarn_gain(factor, scaling->mscale) / yarn_gain(factor, scaling->mscale_all_dim)
            : yarn_gain(factor, 1);
    s->amplitude = or_default(scaling->attention_factor, gain);
    return RL_OK;
}

static rl_status scale_longrope(spectrum *s, const rl_rope_scaling *scaling) {
    const double original = original_length(scaling);
    RL_TRY(require_key(original, "longrope", "original_max_position_embeddings"));
    if (scaling->attention_factor == 0)
        RL_TRY(require_key(stretch(scaling), "longrope", "factor or max_position_embeddings"));
    const bool is_long = s->seq_len > original;
    const char *name = is_long ? "scaling's long_factor" : "scaling's short_factor";
    RL_TRY(read_per_pair(s->frequency, s->pairs,
                         is_long ? scaling->long_factor : scaling->short_factor, name));
    for (int32_t i = 0; i < s->pairs; i++) {
        RL_REQUIRE(s->frequency[i] > 0, "%s must be positive, got %g", name, s->frequency[i]);
        s->frequency[i] = pow(s->base, -(double)i / s->pairs) / s->frequency[i];
    }
    const double factor = stretch(scaling);
    s->amplitude = or_default(scaling->attention_factor,
                              factor > 1 ? sqrt(1 + log(factor) / log(original)) : 1);
    return RL_OK;
}

static rl_status scale_proportional(spectrum *s, const rl_rope_scaling *scaling) {
    const double share = or_default(scaling->partial_rotary_factor, 1);
    const double factor = or_default(scaling->factor, 1);
    RL_TRY(require_key(factor, "proportional", "factor"));
    RL_REQUIRE(share > 0 && share <= 1,
               "scaling's partial_rotary_factor must be above 0 and at most 1, got %g", share);
    set_plain(s, s->base, factor);
    for (int32_t i = (int32_t)floor(share * s->pairs); i < s->pairs; i++)
        s->frequency[i] = 0;
    return RL_OK;
}

static rl_status (*const scalings[])(spectrum *, const rl_rope_scaling *) = {
    [RL_SCALING_NONE] = scale_none,
    [RL_SCALING_LINEAR] = scale_linear,
    [RL_SCALING_DYNAMIC] = scale_dynamic,
    [RL_SCALING_LLAMA3] = scale_llama3,
    [RL_SCALING_YARN] = scale_yarn,
    [RL_SCALING_LONGROPE] = scale_longrope,
    [RL_SCALING_PROPORTIONAL] = scale_proportional,
};

/* With "restart", each section is a RoPE of its own, and is scaled as one. */
static rl_status compute(rl_rope *rope, const rl_rope_options *options) {
    const int32_t type = options->scaling.type;
    const bool restarts = options->section_freqs == RL_SECTION_FREQS_RESTART;
    RL_REQUIRE(!restarts || (type != RL_SCALING_LONGROPE && type != RL_SCALING_PROPORTIONAL),
               "scaling of type %s spans the sections, so section_freqs cannot be \"restart\"",
               type == RL_SCALING_LONGROPE ? "longrope" : "proportional");
    spectrum s = {rope->inv_freq, 0, or_default(options->base, 10000), 1, (double)options->seq_len};
    for (int32_t axis = 0; axis < (restarts ? rope->axis_count : 1); axis++) {
        s.frequency += s.pairs;
        s.pairs = restarts ? rope->sections[axis] : rope->slice.pairs;
        RL_TRY(scalings[type](&s, &options->scaling));
    }
    rope->amplitude = s.amplitude;
    return RL_OK;
}

static rl_status measure_matrix(rl_rope *rope, const rl_tensor *matrix) {
    const int32_t pairs = rope->slice.pairs;
    const int64_t axes = matrix->shape[0], heads = matrix->ndim == 3 ? matrix->shape[1] : 1;
    RL_REQUIRE(matrix->ndim <= 3 && matrix->shape[matrix->ndim - 1] == pairs && axes >= 1 &&
                   axes <= RL_ROPE_MAX_AXES && heads >= 1,
               "inv_freq must have shape [%d], [axes, %d] or [axes, heads, %d], with 1 to %d axes, "
               "to match rotary_dim, got %s",
               pairs, pairs, pairs, RL_ROPE_MAX_AXES, rl_tensor_text(matrix).text);
    RL_REQUIRE(heads <= MAX_MATRIX_ROW / pairs,
               "inv_freq can have at most 2^24 values for each axis, got shape %s",
               rl_tensor_text(matrix).text);
    RL_REQUIRE(!rope->positions_have_axes,
               "a matrix as inv_freq gives each pair's axes, so sections cannot be given with it");
    rope->axis_count = (int32_t)axes;
    rope->matrix_heads = (int32_t)heads;
    rope->positions_have_axes = true;
    return RL_OK;
}

/* Where each pair of a matrix follows one axis, kernels need only one product for its angle. */
static rl_status find_lone_axes(rl_rope *rope) {
    const int64_t pairs = rope->slice.pairs;
    if (rope->axis_count == 1 || rope->matrix_heads != 1)
        return RL_OK;
    int32_t *axes = calloc((size_t)pairs, sizeof *axes);
    if (!axes)
        return RL_FAIL(RL_ERROR_MEMORY, "out of memory on cpu");
    for (int64_t i = 0; i < pairs; i++) {
        for (int32_t axis = 0, followed = 0; axis < rope->axis_count; axis++) {
            if (rope->inv_freq[axis * pairs + i] == 0)
                continue;
            axes[i] = axis;
            if (followed++) {
                free(axes);
                return RL_OK;
            }
        }
    }
    rope->axes = axes;
    return RL_OK;
}

rl_status rl_rope_choose_frequencies(rl_rope *rope, const rl_rope_options *options) {
    const int32_t type = options->scaling.type, pairs = rope->slice.pairs;
    const rl_tensor *given = options->inv_freq;
    RL_REQUIRE(type >= RL_SCALING_NONE && type <= RL_SCALING_PROPORTIONAL,
               "%d is not a type of scaling", type);
    RL_REQUIRE(type != RL_SCALING_PROPORTIONAL || 2 * pairs == rope->slice.head_dim,
               "scaling of type proportional spans the head, so rotary_dim must equal head_dim");
    RL_REQUIRE(options->base >= 0 && isfinite(options->base), "base must be positive, got %g",
               options->base);
    if (given) {
        RL_REQUIRE(options->base == 0 && type == RL_SCALING_NONE,
                   "inv_freq gives the frequencies, so base and scaling cannot be given with it");
        RL_TRY(rl_tensor_use(given, "inv_freq"));
        if (given->ndim > 1)
            RL_TRY(measure_matrix(rope, given));
    }
    const int64_t count = rope->matrix_heads ? rl_tensor_numel(given) : pairs;
    rope->inv_freq = calloc((size_t)count, sizeof *rope->inv_freq);
    if (!rope->inv_freq)
        return RL_FAIL(RL_ERROR_MEMORY, "out of memory on cpu");
    RL_TRY(!given               ? compute(rope, options)
           : rope->matrix_heads ? read_values(rope->inv_freq, given)
                                : read_per_pair(rope->inv_freq, pairs, given, "inv_freq"));
    for (int64_t i = 0; i < count; i++) {
        RL_REQUIRE(fabs(rope->inv_freq[i]) < 0x1p64, "%s gives a frequency of %g",
                   given ? "inv_freq" : "base or scaling", rope->inv_freq[i]);
        rope->top_frequency = fmax(rope->top_frequency, fabs(rope->inv_freq[i]));
    }
    return find_lone_axes(rope);
}
