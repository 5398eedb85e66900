#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local char message[1024];

void rl_error_set(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
}

const char *rl_last_error(void) {
    return message;
}

const char *rl_version(void) {
    return ROPELAB_VERSION;
}
