/* What the command line needs to know of the system, and plain Lua cannot ask. */
#include "host/host.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <time.h>
#include <unistd.h>

enum { DESCRIPTORS_TO_CLOSE = 1024 };

/* host.real_path(path): the absolute path without links, or nil if nothing is there. */
static int real_path(lua_State *L) {
    char resolved[PATH_MAX];
    lua_pushstring(L, realpath(luaL_checkstring(L, 1), resolved));
    return 1;
}

/* host.is_terminal(descriptor) */
static int is_terminal(lua_State *L) {
    lua_pushboolean(L, isatty(luaL_checkint(L, 1)));
    return 1;
}

int64_t rl_host_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* host.seconds(): on a monotonic clock. */
static int seconds(lua_State *L) {
    lua_pushnumber(L, (double)rl_host_now_ns() * 1e-9);
    return 1;
}

static void push_executable(lua_State *L) {
    char resolved[PATH_MAX];
    const char *started_as = (const char *)getauxval(AT_EXECFN); /* for a root without /proc */
    int found = realpath("/proc/self/exe", resolved) || realpath(started_as, resolved);
    lua_pushstring(L, found ? resolved : started_as);
}

/* host.set_variable(name, value): nil removes it from the environment. */
static int set_variable(lua_State *L) {
    const char *name = luaL_checkstring(L, 1), *value = luaL_optstring(L, 2, NULL);
    if ((value ? setenv(name, value, 1) : unsetenv(name)) != 0)
        return luaL_error(L, "cannot set %s: %s", name, strerror(errno));
    return 0;
}

/* host.restart(args, executable): returns only if it fails, with the reason. */
static int restart(lua_State *L) {
    const char **words = rl_host_command_line(L);
    /* A descriptor of the GPU's driver that stayed open would keep the dead context's memory. */
    for (int descriptor = STDERR_FILENO + 1; descriptor < DESCRIPTORS_TO_CLOSE; descriptor++)
        (void)fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    fflush(NULL);
    execv(words[0], (char *const *)words);
    lua_pushstring(L, strerror(errno));
    return 1;
}

void rl_host_open_system(lua_State *L) {
    static const luaL_Reg functions[] = {{"real_path", real_path}, {"is_terminal", is_terminal},
                                         {"seconds", seconds},     {"set_variable", set_variable},
                                         {"restart", restart},     {NULL, NULL}};
    luaL_register(L, NULL, functions);
    lua_pushliteral(L, ROPELAB_VERSION);
    lua_setfield(L, -2, "version");
    push_executable(L);
    lua_setfield(L, -2, "executable");
}
