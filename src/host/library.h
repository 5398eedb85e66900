/* The host as a library, for the Python package. Private: it changes with that package. */
#ifndef RL_HOST_LIBRARY_H
#define RL_HOST_LIBRARY_H

#include "ropelab.h"

#pragma GCC visibility push(default)
/* FFI BEGIN */

/* Answers Lua's host.ask_python. The text need last only until the next call. */
typedef const char *(*rl_host_answerer)(const char *request);

/* A Lua state with the library in it. One thread at a time may use it, and calls may nest. */
typedef struct rl_host rl_host;

/* `executable` is a program that runs a command line as rl_host_main does. It must last for the
 * process, as the state does. NULL if memory is short. */
rl_host *rl_host_create(rl_host_answerer answer, const char *executable);
/* Runs a command line, on a host that has served nothing. It may fork, and return twice. */
int rl_host_main(rl_host *host, int argc, char **argv);
/* Gives a request to lua/ropelab/python. The reply lasts until the next one; NULL if there is
 * none, and then rl_last_error says why. */
const char *rl_host_serve(rl_host *host, const char *request);

/* Describes the caller's memory as a storage, with one reference, which is the caller's. */
rl_storage *rl_host_lend(void *data, int64_t bytes, rl_device device);
/* Ends the loan if nothing else refers to it, and says whether it did. */
bool rl_host_end_loan(rl_storage *storage);

/* FFI END */

/* A DLManagedTensor that holds the tensor's storage. Its elements are unsigned bytes for the dtypes
 * that DLPack long lacked. */
rl_status rl_host_export(void **out, const rl_tensor *tensor);

#pragma GCC visibility pop
#endif
