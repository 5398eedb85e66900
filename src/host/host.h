/* The parts of the host. Each adds its functions to the table on top of the Lua stack, which
 * becomes the module "ropelab.host". */
#ifndef RL_HOST_HOST_H
#define RL_HOST_HOST_H

#include <lauxlib.h>
#include <lua.h>
#include <stdbool.h>
#include <stdint.h>

/* For a function that the FFI looks up in the executable. */
#define RL_EXPORTED __attribute__((visibility("default")))

enum { RL_EXIT_FAILURE = 1, RL_EXIT_INTERRUPTED = 130 };

/* NULL if memory is short or, under AddressSanitizer, if LuaJIT lacks 64-bit references (GC64). */
lua_State *rl_host_new_state(void);

/* What the executable has and the library lacks, or the reverse. */
typedef void (*rl_host_part)(lua_State *L);

/* Opens Lua's libraries and "ropelab.host". It raises if memory is short. */
void rl_host_open(lua_State *L, rl_host_part own_part);
/* Runs a command line in a state of its own, and gives the exit status. */
int rl_host_run(int argc, char **argv, rl_host_part own_part);

/* Also lets `require` find the embedded modules. */
void rl_host_open_embedded(lua_State *L);
void rl_host_open_children(lua_State *L);
void rl_host_open_digest(lua_State *L);
void rl_host_open_editor(lua_State *L);
void rl_host_open_folders(lua_State *L);
void rl_host_open_interrupt(lua_State *L);
void rl_host_open_log(lua_State *L);
void rl_host_open_supervise(lua_State *L);
void rl_host_open_system(lua_State *L);

/* For execv, from a function's first two arguments: a list of words, and the executable. */
const char **rl_host_command_line(lua_State *L);

/* A monotonic clock that all processes share. A signal handler may call it. */
int64_t rl_host_now_ns(void);

/* From files.c. Each gives NULL, or the reason for a failure. */
RL_EXPORTED const char *rl_host_file_read(int descriptor, char *to, int64_t bytes, int64_t offset);
RL_EXPORTED const char *rl_host_file_write(int descriptor, const char *from, int64_t bytes);

#endif
