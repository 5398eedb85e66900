/* Hashes of plain Lua data. A restart must recognise every earlier point, so this is in C. */
#include "host/host.h"

#include <math.h>
#include <string.h>

enum { MAX_DEPTH = 64, DIGITS = 16 };

/* The finaliser of SplitMix64. */
static uint64_t mix(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
}

/* 64-bit FNV-1a. */
static uint64_t hash_text(lua_State *L, int index) {
    size_t bytes = 0;
    const char *text = luaL_checklstring(L, index, &bytes);
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < bytes; i++)
        hash = (hash ^ (unsigned char)text[i]) * 0x100000001b3;
    return hash;
}

/* A table's entries are summed, so the order in which `next` gives them does not matter. */
// NOLINTNEXTLINE(misc-no-recursion): MAX_DEPTH bounds it
static uint64_t hash_value(lua_State *L, int index, int depth, bool without_keys) {
    const int type = lua_type(L, index);
    uint64_t bits = 0;
    if (type == LUA_TSTRING) {
        bits = hash_text(L, index);
    } else if (type == LUA_TBOOLEAN) {
        bits = (uint64_t)lua_toboolean(L, index);
    } else if (type == LUA_TNUMBER) {
        const double given = lua_tonumber(L, index), number = isnan(given) ? (double)NAN : given;
        memcpy(&bits, &number, sizeof bits);
    } else if (type == LUA_TTABLE && depth < MAX_DEPTH) {
        luaL_checkstack(L, 2, "a table nests too deeply");
        for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
            const int top = lua_gettop(L);
            const uint64_t key = without_keys ? 0 : hash_value(L, top - 1, depth + 1, false);
            bits += mix(3 * key + hash_value(L, top, depth + 1, false));
        }
    }
    return mix(mix(bits) + (uint64_t)type + 1);
}

static int push_hash(lua_State *L, uint64_t hash) {
    char digits[DIGITS];
    for (int i = DIGITS - 1; i >= 0; i--, hash >>= 4)
        digits[i] = "0123456789abcdef"[hash & 15];
    lua_pushlstring(L, digits, DIGITS);
    return 1;
}

/* host.fingerprint(text) */
static int fingerprint(lua_State *L) {
    return push_hash(L, hash_text(L, 1));
}

/* host.digest(value, as_set). Results files store these, so the function must never change. */
static int digest(lua_State *L) {
    lua_settop(L, 2);
    return push_hash(L, hash_value(L, 1, 0, lua_toboolean(L, 2)));
}

void rl_host_open_digest(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"fingerprint", fingerprint}, {"digest", digest}, {NULL, NULL}};
    luaL_register(L, NULL, functions);
}
