/* What is in a folder, and whether a file has changed. */
#include "host/host.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

/* host.list_folder(path): its names, a folder's with a slash; none if it cannot be read. */
static int list_folder(lua_State *L) {
    const char *path = luaL_checkstring(L, 1);
    lua_newtable(L);
    DIR *folder = opendir(path);
    if (!folder)
        return 1;
    const int descriptor = dirfd(folder);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stat status;
        const bool is_folder = entry->d_type != DT_REG && descriptor >= 0 &&
                               fstatat(descriptor, entry->d_name, &status, 0) == 0 &&
                               S_ISDIR(status.st_mode);
        lua_pushfstring(L, "%s%s", entry->d_name, is_folder ? "/" : "");
        lua_rawseti(L, -2, ++count);
    }
    closedir(folder);
    return 1;
}

static double seconds_of(struct timespec time) {
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* host.stamp(path): a text that every save changes, the seconds since the last, and the size. */
static int stamp(lua_State *L) {
    struct stat status;
    if (stat(luaL_checkstring(L, 1), &status) != 0 || !S_ISREG(status.st_mode))
        return 0;
    char text[128];
    snprintf(text, sizeof text, "%llu:%lld:%lld.%ld", (unsigned long long)status.st_ino,
             (long long)status.st_size, (long long)status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    lua_pushstring(L, text);
    lua_pushnumber(L, seconds_of(now) - seconds_of(status.st_ctim));
    lua_pushnumber(L, (double)status.st_size);
    return 3;
}

void rl_host_open_folders(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"list_folder", list_folder}, {"stamp", stamp}, {NULL, NULL}};
    luaL_register(L, NULL, functions);
}
