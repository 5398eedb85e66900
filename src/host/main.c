/* The executable. */
#include "host/host.h"

#include <stdlib.h>

/* By default an idle OpenMP thread spins for milliseconds, and on a busy machine takes the core
 * that a working thread needs. This runs before libgomp's own start-up, which reads the variable.
 */
__attribute__((constructor(101))) static void shorten_idle_spinning(void) {
    if (!getenv("OMP_WAIT_POLICY"))
        setenv("GOMP_SPINCOUNT", "2000", 0);
}

int main(int argc, char **argv) {
    return rl_host_run(argc, argv, rl_host_open_editor);
}
