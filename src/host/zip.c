/* Reading the members of a zip archive, with zlib's minizip. lua/ropelab/files/npz.lua declares
 * these for the FFI. An `int` result is 0, or minizip's negative code. */
#include "host/host.h"

#include <minizip/unzip.h>

enum { CHUNK_BYTES = 1 << 30 }; /* minizip counts in an int */

/* NULL if the archive has no directory that can be read. */
RL_EXPORTED void *rl_host_zip_open(const char *path, double *members) {
    unzFile zip = unzOpen64(path);
    unz_global_info64 info = {0};
    (void)unzGetGlobalInfo64(zip, &info);
    *members = (double)info.number_entry;
    return zip;
}

/* Describes the first member, or the next. `facts` gets the length of its name, its size, and its
 * size in the archive; `place` gets the two numbers that rl_host_zip_enter takes. */
RL_EXPORTED int rl_host_zip_step(void *zip, bool first, char *name, int room, double *facts,
                                 uint64_t *place) {
    unz_file_info64 info = {0};
    unz64_file_pos position = {0};
    int status = first ? unzGoToFirstFile(zip) : unzGoToNextFile(zip);
    if (status == UNZ_OK)
        status = unzGetCurrentFileInfo64(zip, &info, name, (uLong)room, NULL, 0, NULL, 0);
    if (status == UNZ_OK)
        status = unzGetFilePos64(zip, &position);
    facts[0] = (double)info.size_filename;
    facts[1] = (double)info.uncompressed_size;
    facts[2] = (double)info.compressed_size;
    place[0] = position.pos_in_zip_directory;
    place[1] = position.num_of_file;
    return status;
}

RL_EXPORTED int rl_host_zip_enter(void *zip, const uint64_t *place) {
    const unz64_file_pos position = {.pos_in_zip_directory = place[0], .num_of_file = place[1]};
    const int status = unzGoToFilePos64(zip, &position);
    return status == UNZ_OK ? unzOpenCurrentFile(zip) : status;
}

/* Reads the next bytes of the member that was entered. */
RL_EXPORTED int rl_host_zip_read(void *zip, char *to, int64_t bytes) {
    for (int64_t done = 0; done < bytes;) {
        const int64_t wanted = bytes - done < CHUNK_BYTES ? bytes - done : CHUNK_BYTES;
        const int count = unzReadCurrentFile(zip, to + done, (unsigned)wanted);
        if (count <= 0)
            return count < 0 ? count : UNZ_BADZIPFILE;
        done += count;
    }
    return UNZ_OK;
}

/* Fails if the member was read to its end, and has the wrong checksum. */
RL_EXPORTED int rl_host_zip_leave(void *zip) {
    return unzCloseCurrentFile(zip);
}

RL_EXPORTED void rl_host_zip_close(void *zip) {
    (void)unzClose(zip);
}
