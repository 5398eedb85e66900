/* Files that grow at their end and outlive a worker: the journal, and the file of --out. A failure
 * gives nil and the reason. */
#include "host/host.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* A process that was just killed holds its lock until it is gone. */
enum { LOCK_TRIES = 200, LOCK_PAUSE_US = 10000 };

static int fail(lua_State *L, const char *reason) {
    lua_pushnil(L);
    lua_pushstring(L, reason);
    return 2;
}

/* Keeps a descriptor clear of the standard streams, which the caller may have closed. */
static int push_descriptor(lua_State *L, int descriptor) {
    if (descriptor >= 0 && descriptor <= STDERR_FILENO) {
        const int low = descriptor;
        descriptor = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        close(low);
    }
    if (descriptor < 0)
        return fail(L, strerror(errno));
    lua_pushinteger(L, descriptor);
    return 1;
}

/* Some cluster file systems have no locks; there, nothing can be said against going on. */
static const char *lock(int descriptor) {
    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            return NULL;
        usleep(LOCK_PAUSE_US);
    }
    return "another process is writing it";
}

/* host.log_open(path): creates the file if need be, and locks it. With no path, it is in memory. */
static int log_open(lua_State *L) {
    if (lua_isnoneornil(L, 1))
        return push_descriptor(L, memfd_create("ropelab-journal", MFD_CLOEXEC));
    const int descriptor = open(luaL_checkstring(L, 1), O_RDWR | O_CREAT | O_CLOEXEC, DEFFILEMODE);
    if (descriptor < 0)
        return fail(L, strerror(errno));
    struct stat status;
    const int is_regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
    const char *problem = is_regular ? lock(descriptor) : "it is not a regular file";
    if (!problem && fstat(descriptor, &status) == 0 && status.st_nlink == 0)
        problem = "another process has just removed it";
    if (problem) {
        close(descriptor);
        return fail(L, problem);
    }
    return push_descriptor(L, descriptor);
}

/* host.log_append(descriptor, text, offset): at the end, unless an offset is given. */
static int log_append(lua_State *L) {
    const int descriptor = luaL_checkint(L, 1);
    size_t bytes = 0;
    const char *text = luaL_checklstring(L, 2, &bytes);
    const int from = lua_isnoneornil(L, 3) ? SEEK_END : SEEK_SET;
    const char *problem = lseek(descriptor, (off_t)luaL_optnumber(L, 3, 0), from) < 0
                              ? strerror(errno)
                              : rl_host_file_write(descriptor, text, (int64_t)bytes);
    lua_pushboolean(L, 1);
    return problem ? fail(L, problem) : 1;
}

/* host.log_read(descriptor): all of it. */
static int log_read(lua_State *L) {
    const int descriptor = luaL_checkint(L, 1);
    const off_t bytes = lseek(descriptor, 0, SEEK_END);
    if (bytes < 0)
        return fail(L, strerror(errno));
    char *text = lua_newuserdata(L, (size_t)bytes);
    const char *problem = rl_host_file_read(descriptor, text, bytes, 0);
    if (problem)
        return fail(L, problem);
    lua_pushlstring(L, text, (size_t)bytes);
    return 1;
}

/* host.log_cut(descriptor, bytes): keeps that many. */
static int log_cut(lua_State *L) {
    if (ftruncate(luaL_checkint(L, 1), (off_t)luaL_checknumber(L, 2)) != 0)
        return fail(L, strerror(errno));
    lua_pushboolean(L, 1);
    return 1;
}

void rl_host_open_log(lua_State *L) {
    static const luaL_Reg functions[] = {{"log_open", log_open},
                                         {"log_append", log_append},
                                         {"log_read", log_read},
                                         {"log_cut", log_cut},
                                         {NULL, NULL}};
    luaL_register(L, NULL, functions);
}
