/* The two processes of a supervised run. The worker runs the script; the supervisor waits for it,
 * passes signals on, and kills it when it overstays a time limit. */
#include "host/host.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* Values of `deadline` that are not times. */
enum { IDLE = 0, CONDEMNED = -1, DETACHED = -2 };

#define NS_PER_S 1000000000
#define NEVER INT64_MAX
#define LONGEST_LIMIT_S 1e9
/* After Ctrl-C, how long a point may take to stop by itself. */
#define GRACE_NS (2LL * NS_PER_S)

/* Shared by both processes: when the point under way must end. Whichever changes it first wins, so
 * a worker is never killed for a point that it has finished. */
static _Atomic int64_t *deadline;
static int64_t limit_ns; /* 0 for none */
static pid_t worker;
static sigset_t awaited, original_mask;
static off_t input_start;
static int real_streams[] = {-1, -1}; /* standard output and error, while they are muted */

static int64_t next_deadline(void) {
    return limit_ns ? rl_host_now_ns() + limit_ns : NEVER;
}

static void become_supervisor(lua_State *L) {
    void *page =
        mmap(NULL, sizeof *deadline, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        luaL_error(L, "cannot share memory with a new process: %s", strerror(errno));
    deadline = page;
    input_start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, the worker's status would be lost */
    static const int signals[] = {SIGCHLD, SIGCONT, SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2};
    sigemptyset(&awaited);
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        sigaddset(&awaited, signals[i]);
    sigprocmask(SIG_SETMASK, NULL, &original_mask);
}

/* host.start_worker(limit_s): true in the new process, false in this one. */
static int start_worker(lua_State *L) {
    const double limit_s = luaL_optnumber(L, 1, 0);
    limit_ns = limit_s > 0 && limit_s < LONGEST_LIMIT_S ? (int64_t)(limit_s * NS_PER_S) + 1 : 0;
    if (!deadline)
        become_supervisor(L);
    else if (input_start >= 0)
        lseek(STDIN_FILENO, input_start, SEEK_SET);
    atomic_store(deadline, IDLE);
    fflush(NULL);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    const pid_t supervisor = getpid();
    worker = fork();
    const int failure = errno;
    if (worker == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != supervisor)
            _exit(RL_EXIT_FAILURE);
    }
    if (worker <= 0)
        sigprocmask(SIG_SETMASK, &original_mask, NULL);
    if (worker < 0)
        luaL_error(L, "cannot start a process: %s", strerror(failure));
    lua_pushboolean(L, worker == 0);
    return 1;
}

/* Kills the worker if it is in a point that was due by `time`. */
static int condemn(int64_t time) {
    int64_t due = atomic_load(deadline);
    if (due <= IDLE || due > time || !atomic_compare_exchange_strong(deadline, &due, CONDEMNED))
        return 0;
    kill(worker, SIGKILL);
    return 1;
}

/* Waits for a signal, but not past any deadline that the worker has set or may yet set. */
static int await_signal(int interrupted) {
    const int64_t due = atomic_load(deadline);
    int64_t wait_ns = limit_ns && due > IDLE ? due - rl_host_now_ns() : limit_ns;
    if (interrupted)
        wait_ns = GRACE_NS;
    else if (!limit_ns)
        return sigwaitinfo(&awaited, NULL);
    wait_ns = wait_ns > 0 ? wait_ns : 0;
    const struct timespec wait = {wait_ns / NS_PER_S, wait_ns % NS_PER_S};
    return sigtimedwait(&awaited, NULL, &wait);
}

/* A signal that asks for an end, as opposed to one that reports a crash. */
static int is_request(int number) {
    return sigismember(&awaited, number) || number == SIGQUIT || number == SIGPIPE;
}

/* Ends as the worker did, so that the caller sees what it would have seen of one process. */
static void die_by(int number) {
    const struct rlimit no_core = {0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    signal(number, SIG_DFL);
    sigprocmask(SIG_SETMASK, &original_mask, NULL);
    raise(number);
}

/* host.await_worker(): how it ended, and its exit status or the signal's description. */
static int await_worker(lua_State *L) {
    int status = 0, interrupted = 0, timed_out = 0;
    for (pid_t ended; (ended = waitpid(worker, &status, WNOHANG)) != worker;) {
        if (ended < 0)
            luaL_error(L, "cannot wait for the script's process: %s", strerror(errno));
        const int number = await_signal(interrupted);
        if (number == SIGINT && atomic_load(deadline) == DETACHED)
            continue; /* the worker has it from the terminal */
        if (number == SIGINT) {
            interrupted = 1;
            sigqueue(worker, SIGINT, (union sigval){0}); /* interrupt.c tells this from a press */
        } else if (number == SIGCONT) { /* time spent suspended is not the point's fault */
            int64_t due = atomic_load(deadline);
            if (due > IDLE)
                atomic_compare_exchange_strong(deadline, &due, next_deadline());
        } else if (number > 0 && number != SIGCHLD) {
            kill(worker, number);
        } else if (number < 0 && errno == EAGAIN) {
            timed_out |= condemn(interrupted ? NEVER : rl_host_now_ns());
        }
    }
    const int fatal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    const int detached = atomic_load(deadline) == DETACHED;
    if (fatal && (detached || (fatal != SIGINT && is_request(fatal))))
        die_by(fatal);
    if (detached) {
        lua_pushliteral(L, "detached");
        lua_pushinteger(L, fatal ? RL_EXIT_FAILURE : WEXITSTATUS(status));
        return 2;
    }
    if (fatal ? interrupted || fatal == SIGINT : WEXITSTATUS(status) == RL_EXIT_INTERRUPTED) {
        lua_pushliteral(L, "interrupted");
        return 1;
    }
    lua_pushstring(L, timed_out ? "timeout" : fatal ? "signal" : "exit");
    if (fatal)
        lua_pushfstring(L, "signal %d (%s)", fatal, strsignal(fatal));
    else
        lua_pushinteger(L, WEXITSTATUS(status));
    return 2;
}

/* host.watch(on): starts or stops the clock of the time limit. */
static int watch(lua_State *L) {
    if (deadline &&
        atomic_exchange(deadline, lua_toboolean(L, 1) ? next_deadline() : IDLE) == CONDEMNED)
        for (;;)
            pause();
    return 0;
}

/* host.detach(): from now on the supervisor only waits, and ends as this process does. */
static int detach(lua_State *L) {
    (void)L;
    if (deadline)
        atomic_store(deadline, DETACHED);
    deadline = NULL;
    return 0;
}

/* host.mute(on): discards standard output and error, or brings them back. Gives the old state. */
static int mute(lua_State *L) {
    const int on = lua_toboolean(L, 1);
    lua_pushboolean(L, real_streams[0] >= 0);
    fflush(NULL);
    for (int i = 0; i < 2; i++) {
        const int stream = STDOUT_FILENO + i;
        if (on && real_streams[i] < 0) {
            const int sink = open("/dev/null", O_WRONLY | O_CLOEXEC);
            if (sink < 0)
                return luaL_error(L, "cannot open /dev/null: %s", strerror(errno));
            real_streams[i] = fcntl(stream, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
            dup2(sink, stream);
            close(sink);
        } else if (!on && real_streams[i] >= 0) {
            dup2(real_streams[i], stream);
            close(real_streams[i]);
            real_streams[i] = -1;
        }
    }
    return 1;
}

/* host.abandon(): leaves without the exit handlers, which would call into a faulted GPU. */
static int abandon(lua_State *L) {
    (void)L;
    fflush(NULL);
    _exit(RL_EXIT_FAILURE);
}

void rl_host_open_supervise(lua_State *L) {
    static const luaL_Reg functions[] = {{"start_worker", start_worker},
                                         {"await_worker", await_worker},
                                         {"watch", watch},
                                         {"detach", detach},
                                         {"mute", mute},
                                         {"abandon", abandon},
                                         {NULL, NULL}};
    luaL_register(L, NULL, functions);
}
