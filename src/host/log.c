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

/* host.log_read(descriptor, offset): all of it, from there on. */
static int log_read(lua_State *L) {
    const int descriptor = luaL_checkint(L, 1);
    const off_t offset = (off_t)luaL_optnumber(L, 2, 0), size = lseek(descriptor, 0, SEEK_END);
    if (size < 0)
        return fail(L, strerror(errno));
    const off_t bytes = size > offset ? size - offset : 0;
    char *text = lua_newuserdata(L, (size_t)bytes);
    const char *problem = rl_host_file_read(descriptor, text, bytes, offset);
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

/* host.log_size(descriptor): -1 if it cannot be told. */
static int log_size(lua_State *L) {
    lua_pushnumber(L, (double)lseek(luaL_checkint(L, 1), 0, SEEK_END));
    return 1;
}

/* host.log_is_at(descriptor, path): whether the path still leads to that file. */
static int log_is_at(lua_State *L) {
    struct stat held, named;
    lua_pushboolean(L, fstat(luaL_checkint(L, 1), &held) == 0 &&
                           stat(luaL_checkstring(L, 2), &named) == 0 &&
                           held.st_dev == named.st_dev && held.st_ino == named.st_ino);
    return 1;
}

/* host.log_close(descriptor) */
static int log_close(lua_State *L) {
    close(luaL_checkint(L, 1));
    return 0;
}

void rl_host_open_log(lua_State *L) {
    static const luaL_Reg functions[] = {{"log_open", log_open},   {"log_append", log_append},
                                         {"log_read", log_read},   {"log_cut", log_cut},
                                         {"log_size", log_size},   {"log_is_at", log_is_at},
                                         {"log_close", log_close}, {NULL, NULL}};
    luaL_register(L, NULL, functions);
}
