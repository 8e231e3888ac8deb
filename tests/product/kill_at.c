// Preloaded into a process, this kills it just before its Nth change to a file or its Nth sync.
// N is $KILL_AT, counted from 1, and only files under $KILL_UNDER count.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static atomic_int left;
static const char *top;

__attribute__((constructor)) static void start(void) {
    left = atoi(getenv("KILL_AT"));
    top = getenv("KILL_UNDER");
    // Its children are spared.
    unsetenv("LD_PRELOAD");
}

static void count_path(const char *path) {
    if (top && strncmp(path, top, strlen(top)) == 0 && --left == 0) kill(getpid(), SIGKILL);
}

static void count_file(int file) {
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (readlink(link, path, sizeof path - 1) > 0) count_path(path);
}

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

ssize_t write(int file, const void *bytes, size_t size) {
    count_file(file);
    return REAL(write)(file, bytes, size);
}

ssize_t pwrite64(int file, const void *bytes, size_t size, off64_t offset) {
    count_file(file);
    return REAL(pwrite64)(file, bytes, size, offset);
}

int fsync(int file) {
    count_file(file);
    return REAL(fsync)(file);
}

int fdatasync(int file) {
    count_file(file);
    return REAL(fdatasync)(file);
}

int rename(const char *from, const char *to) {
    count_path(from);
    return REAL(rename)(from, to);
}

int unlink(const char *path) {
    count_path(path);
    return REAL(unlink)(path);
}
