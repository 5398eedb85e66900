/* How a kernel tells the host about bad data that it found. */
#ifndef RL_CORE_REPORT_H
#define RL_CORE_REPORT_H

#include "core/portable.h"
#include "ropelab.h"

typedef enum rl_finding {
    RL_BOUNDARY_FIRST_NOT_ZERO,
    RL_BOUNDARY_DECREASES,
    RL_BOUNDARY_PAST_END,
    RL_BOUNDARY_UNEVEN_CHUNKS,
    RL_POSITION_OUTSIDE_TABLE,
    RL_FINDING_COUNT
} rl_finding;

/* Each finding has its own slot, so that racing writers cannot mix two kinds. */
typedef struct rl_report {
    struct {
        int64_t value, limit, found;
    } slot[RL_FINDING_COUNT];
} rl_report;

RL_INLINE void rl_report_add(rl_report *report, rl_finding finding, int64_t value, int64_t limit) {
    report->slot[finding].value = value;
    report->slot[finding].limit = limit;
    report->slot[finding].found = 1;
}

RL_BEGIN_C

/* Turns the first finding into an error, and clears them all. */
rl_status rl_report_take(rl_report *report);

RL_END_C

#endif
