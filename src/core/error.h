#ifndef RL_CORE_ERROR_H
#define RL_CORE_ERROR_H

#include "core/portable.h"
#include "ropelab.h"

#include <string.h>

RL_BEGIN_C

__attribute__((format(printf, 1, 2), cold)) void rl_error_set(const char *format, ...);

RL_END_C

/* Sets this thread's message, and evaluates to the status. */
#define RL_FAIL(status, ...) (rl_error_set(__VA_ARGS__), (rl_status)(status))

#define RL_TRY(call)                                                                               \
    do {                                                                                           \
        const rl_status tried = (call);                                                            \
        if (tried != RL_OK)                                                                        \
            return tried;                                                                          \
    } while (0)

#define RL_REQUIRE(condition, ...)                                                                 \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return RL_FAIL(RL_ERROR_ARGUMENT, __VA_ARGS__);                                        \
    } while (0)

/* A later release may give these fields a meaning, so a program must not leave rubbish there. */
#define RL_REQUIRE_UNUSED(reserved)                                                                \
    RL_REQUIRE(!(reserved)[0] &&                                                                   \
                   memcmp(reserved, (reserved) + 1, sizeof(reserved) - sizeof *(reserved)) == 0,   \
               "%s must be zero: zero-initialise the struct, or use a newer library", #reserved)

#endif
