/* Other copies of ropelab that work for this one: the runs of --watch, and a tuning's compilers. */
#include "host/host.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_CANNOT_RUN = 127 };

const char **rl_host_command_line(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    const int count = (int)lua_objlen(L, 1);
    luaL_checkstack(L, count + 3, "too many arguments");
    const char **words = (const char **)lua_newuserdata(L, (size_t)(count + 2) * sizeof *words);
    words[0] = luaL_checkstring(L, 2);
    for (int i = 1; i <= count; i++) {
        lua_rawgeti(L, 1, i);
        words[i] = luaL_checkstring(L, -1);
    }
    words[count + 1] = NULL;
    return words;
}

/* host.spawn(args, executable, descriptor): the id of a process that inherits the descriptor, and
 * dies with this one. Only system calls stand between fork and exec, so CUDA may be running. */
static int spawn(lua_State *L) {
    const int descriptor = luaL_checkint(L, 3);
    const char **words = rl_host_command_line(L);
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, the status would be lost */
    fflush(NULL);
    const pid_t parent = getpid(), child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() == parent && fcntl(descriptor, F_SETFD, 0) == 0)
            execv(words[0], (char *const *)words);
        _exit(EXIT_CANNOT_RUN);
    }
    if (child < 0)
        return luaL_error(L, "cannot start a process: %s", strerror(errno));
    lua_pushinteger(L, child);
    return 1;
}

/* host.reap(id): nothing while it runs; else its exit status, or the signal that ended it. */
static int reap(lua_State *L) {
    int status = 0;
    const pid_t ended = waitpid(luaL_checkint(L, 1), &status, WNOHANG);
    if (ended < 0)
        return luaL_error(L, "cannot wait for a process: %s", strerror(errno));
    if (ended == 0)
        return 0;
    if (WIFSIGNALED(status))
        lua_pushfstring(L, "signal %d (%s)", WTERMSIG(status), strsignal(WTERMSIG(status)));
    else
        lua_pushinteger(L, WEXITSTATUS(status));
    return 1;
}

/* host.signal(id, name): queued, so that interrupt.c does not take it for a second press. */
static int send_signal(lua_State *L) {
    static const char *const names[] = {"interrupt", "terminate", "kill", NULL};
    static const int numbers[] = {SIGINT, SIGTERM, SIGKILL};
    sigqueue(luaL_checkint(L, 1), numbers[luaL_checkoption(L, 2, NULL, names)], (union sigval){0});
    return 0;
}

/* host.sleep(seconds): under a second; Ctrl-C cuts it short. */
static int sleep_briefly(lua_State *L) {
    usleep((useconds_t)(1e6 * luaL_checknumber(L, 1)));
    return 0;
}

void rl_host_open_children(lua_State *L) {
    static const luaL_Reg functions[] = {{"spawn", spawn},
                                         {"reap", reap},
                                         {"signal", send_signal},
                                         {"sleep", sleep_briefly},
                                         {NULL, NULL}};
    luaL_register(L, NULL, functions);
}
