/* A plan's frequencies in the forms that kernels read, copied once to each device. */
#include "core/phase.h"
#include "core/storage.h"
#include "ops/rope/plan.h"

#include <stdatomic.h>
#include <stdlib.h>

/* frequency * 2^shift in turns, modulo 1, exact to the last of its 64 bits. */
static uint64_t to_turns(double frequency, int32_t shift) {
    int exponent;
    const uint64_t mantissa = (uint64_t)ldexp(frexp(fabs(frequency), &exponent), 53);
    const int32_t power = exponent - 53 + shift;
    const uint64_t turns = mantissa * rl_turns_of_power(power) +
                           (uint64_t)((__uint128_t)mantissa * rl_turns_of_power(power + 64) >> 64);
    return frequency < 0 ? 0 - turns : turns;
}

/* Each of the three arrays starts on a 16-byte boundary. */
static size_t padded_pairs(const rl_rope *rope) {
    return ((size_t)rope->slice.pairs + 1) / 2 * 2;
}

static rl_status make_constants(rl_storage **out, const rl_rope *rope, rl_device device) {
    const size_t count = padded_pairs(rope), bytes = count * (2 * sizeof(uint64_t) + sizeof(float));
    uint64_t *turns = calloc(bytes, 1);
    if (!turns)
        return RL_FAIL(RL_ERROR_MEMORY, "out of memory on cpu");
    float *frequencies = (float *)(turns + 2 * count);
    for (int32_t i = 0; i < rope->slice.pairs; i++) {
        const double frequency = rope->inv_freq ? rope->inv_freq[i] : 0;
        const uint64_t axis = rope->axes ? (uint64_t)rope->axes[i] : 0;
        turns[i] = (to_turns(frequency, 0) & ~(uint64_t)RL_AXIS_MASK) | axis;
        turns[count + (size_t)i] = to_turns(frequency, 32);
        frequencies[i] = (float)frequency;
    }
    const rl_status status = rl_storage_create(out, device, (int64_t)bytes, turns);
    free(turns);
    return status;
}

rl_status rl_rope_constants(const rl_rope *rope, rl_device device, rl_rope_angles *angles) {
    if (!rope->inv_freq && !rope->axes)
        return RL_OK;
    /* Only a cache changes, so the plan is still immutable to its users. */
    rl_storage *_Atomic *slot = &((rl_rope *)rope)->constants[1 + device];
    if (!*slot) {
        rl_storage *made, *absent = NULL;
        RL_TRY(make_constants(&made, rope, device));
        if (!atomic_compare_exchange_strong(slot, &absent, made))
            rl_storage_release(made);
    }
    rl_storage *storage = *slot;
    rl_storage_touch(storage, storage->bytes);
    angles->turns = storage->data;
    angles->turns_high = angles->turns + padded_pairs(rope);
    angles->frequencies = (const float *)(angles->turns_high + padded_pairs(rope));
    return RL_OK;
}
