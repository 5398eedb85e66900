/* Line editing and history for the REPL, by libedit. */
#include "host/host.h"

#include <errno.h>
#include <histedit.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>

enum { HISTORY_LINES = 1000 };

static EditLine *editor;
static History *past_lines;
static const char *prompt;
static lua_State *caller; /* of edit_line, whose arguments are on its stack */

static const char *current_prompt(EditLine *unused) {
    (void)unused;
    return prompt;
}

static unsigned char complete(EditLine *unused, int key) {
    (void)unused;
    (void)key;
    lua_State *L = caller;
    const int top = lua_gettop(L);
    const LineInfo *line = el_line(editor);
    lua_pushvalue(L, 2);
    lua_pushlstring(L, line->buffer, (size_t)(line->cursor - line->buffer));
    unsigned char outcome = CC_REFRESH_BEEP;
    /* An error must not unwind through the editor, which would leave the terminal raw. */
    if (lua_pcall(L, 1, 2, 0) == 0) {
        if (lua_isstring(L, -1)) {
            printf("\n%s", lua_tostring(L, -1));
            outcome = CC_REDISPLAY;
        } else if (el_insertstr(editor, lua_tostring(L, -2)) == 0) {
            outcome = CC_REFRESH;
        }
    }
    lua_settop(L, top);
    return outcome;
}

static void start_editor(lua_State *L) {
    if (editor)
        return;
    /* The character set alone: the rest of a locale would change how numbers are written. */
    setlocale(LC_CTYPE, "");
    past_lines = history_init();
    editor = past_lines ? el_init("ropelab", stdin, stdout, stderr) : NULL;
    if (!editor)
        luaL_error(L, "cannot start the line editor");
    HistEvent event;
    history(past_lines, &event, H_SETSIZE, HISTORY_LINES);
    history(past_lines, &event, H_SETUNIQUE, 1);
    el_set(editor, EL_HIST, history, past_lines);
    el_set(editor, EL_PROMPT, current_prompt);
    el_set(editor, EL_EDITOR, "emacs");
    el_set(editor, EL_SIGNAL, 1);
    el_set(editor, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_set(editor, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    el_set(editor, EL_BIND, "\\e[3~", "ed-delete-next-char", NULL);
    el_set(editor, EL_ADDFN, "complete", "Complete a name", complete);
    el_set(editor, EL_BIND, "^I", "complete", NULL);
    el_source(editor, NULL);
}

/* host.edit_line(prompt, complete): the line; nil at the end of input; false after Ctrl-C. */
static int edit_line(lua_State *L) {
    prompt = luaL_checkstring(L, 1);
    luaL_checktype(L, 2, LUA_TFUNCTION);
    caller = L;
    start_editor(L);
    el_set(editor, EL_PREP_TERM, 1); /* before the prompt shows, or a quick Ctrl-D is lost */
    int count = 0;
    const char *line = el_gets(editor, &count);
    if (line) {
        const size_t length = strlen(line); /* a recalled entry keeps its inner line breaks */
        lua_pushlstring(L, line, length - (length > 0 && line[length - 1] == '\n'));
    } else if (count < 0 && errno == EINTR) {
        lua_pushboolean(L, 0);
    } else {
        lua_pushnil(L);
    }
    return 1;
}

/* Runs a history operation on the string argument, and returns whether it worked. */
static int change_history(lua_State *L, int operation) {
    const char *text = luaL_checkstring(L, 1);
    start_editor(L);
    HistEvent event;
    lua_pushboolean(L, history(past_lines, &event, operation, text) >= 0);
    return 1;
}

/* host.add_history(line) */
static int add_history(lua_State *L) {
    return change_history(L, H_ENTER);
}

/* host.load_history(path) */
static int load_history(lua_State *L) {
    return change_history(L, H_LOAD);
}

/* host.save_history(path) */
static int save_history(lua_State *L) {
    return change_history(L, H_SAVE);
}

void rl_host_open_editor(lua_State *L) {
    static const luaL_Reg functions[] = {{"edit_line", edit_line},
                                         {"add_history", add_history},
                                         {"load_history", load_history},
                                         {"save_history", save_history},
                                         {NULL, NULL}};
    luaL_register(L, NULL, functions);
}
