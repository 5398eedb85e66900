/* What the command line needs to know of the system, and plain Lua cannot ask. */
#include "host/host.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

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

static void push_executable(lua_State *L) {
    char resolved[PATH_MAX];
    const char *started_as = (const char *)getauxval(AT_EXECFN); /* for a root without /proc */
    int found = realpath("/proc/self/exe", resolved) || realpath(started_as, resolved);
    lua_pushstring(L, found ? resolved : started_as);
}

void rl_host_open_system(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"real_path", real_path}, {"is_terminal", is_terminal}, {NULL, NULL}};
    luaL_register(L, NULL, functions);
    lua_pushliteral(L, ROPELAB_VERSION);
    lua_setfield(L, -2, "version");
    push_executable(L);
    lua_setfield(L, -2, "executable");
}
