/* The system calls behind rl.load and rl.save. They take tensors' memory, so Lua reaches them
 * through the FFI: lua/ropelab/files/disk.lua declares them. A result is NULL, or the reason for
 * a failure. */
#include "host/host.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_NAME_ATTEMPTS = 1000 };

static const char *require_regular(const struct stat *status) {
    if (S_ISREG(status->st_mode))
        return NULL;
    return S_ISDIR(status->st_mode) ? "it is a folder" : "it is not a regular file";
}

RL_EXPORTED const char *rl_host_file_open(const char *path, int *descriptor, int64_t *size) {
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    *descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (*descriptor < 0 || fstat(*descriptor, &status) != 0)
        return strerror(errno);
    *size = status.st_size;
    return require_regular(&status);
}

RL_EXPORTED const char *rl_host_file_read(int descriptor, char *to, int64_t bytes, int64_t offset) {
    for (int64_t done = 0; done < bytes;) {
        const ssize_t count = pread(descriptor, to + done, (size_t)(bytes - done), offset + done);
        if (count == 0)
            return "it shrank while being read";
        if (count < 0 && errno != EINTR)
            return strerror(errno);
        done += count > 0 ? count : 0;
    }
    return NULL;
}

/* Makes an empty file in the folder of `target`, whose path goes to `draft`, PATH_MAX bytes long.
 * It has the permissions of the file that it will replace. */
RL_EXPORTED const char *rl_host_file_draft(const char *target, char *draft, int *descriptor) {
    struct stat old;
    const int replacing = stat(target, &old) == 0;
    if (replacing && require_regular(&old))
        return require_regular(&old);
    if (replacing && access(target, W_OK) != 0)
        return strerror(errno);
    const char *slash = strrchr(target, '/');
    const int folder_length = slash ? (int)(slash - target) + 1 : 0;
    for (int attempt = 0; attempt < MAX_NAME_ATTEMPTS; attempt++) {
        if (snprintf(draft, PATH_MAX, "%.*s.ropelab-%d-%d.tmp", folder_length, target,
                     (int)getpid(), attempt) >= PATH_MAX)
            return strerror(ENAMETOOLONG);
        const mode_t mode = replacing ? old.st_mode & ACCESSPERMS : DEFFILEMODE;
        *descriptor = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (*descriptor >= 0) {
            if (replacing)
                (void)fchmod(*descriptor, mode); /* undoes the umask, where there are modes */
            return NULL;
        }
        if (errno != EEXIST)
            break;
    }
    return strerror(errno);
}

RL_EXPORTED const char *rl_host_file_write(int descriptor, const char *from, int64_t bytes) {
    for (int64_t done = 0; done < bytes;) {
        const ssize_t count = write(descriptor, from + done, (size_t)(bytes - done));
        if (count < 0 && errno != EINTR)
            return strerror(errno);
        done += count > 0 ? count : 0;
    }
    return NULL;
}

/* The data reaches the disk before the name does, so a crash leaves the old file or the new. */
RL_EXPORTED const char *rl_host_file_commit(int descriptor, const char *draft, const char *target) {
    return fsync(descriptor) != 0 || rename(draft, target) != 0 ? strerror(errno) : NULL;
}

/* Has nothing to report: a write that failed late has already failed the commit. */
RL_EXPORTED void rl_host_file_close(int descriptor) {
    if (descriptor >= 0)
        close(descriptor);
}
