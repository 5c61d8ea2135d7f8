// Preloaded into the agent. It kills it just before the rename whose number, from 1, is in KILL_BEFORE_RENAME.
// Removing the undo log, which ends a change, counts as a rename.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static int limit;
static atomic_int count;

// The programs that the agent starts are to be left alone.
__attribute__((constructor)) static void arm(void) {
    const char *number = getenv("KILL_BEFORE_RENAME");
    limit = number ? atoi(number) : 0;
    unsetenv("KILL_BEFORE_RENAME");
}

static void step(void) {
    if (++count == limit) raise(SIGKILL);
}

int rename(const char *from, const char *to) {
    // That one only asks whether two folders are on one mount.
    if (!strstr(from, ".nodeboot-no-such-file")) step();
    return ((int (*)(const char *, const char *))dlsym(RTLD_NEXT, "rename"))(from, to);
}

int unlink(const char *path) {
    if (strstr(path, "/nodeboot/undo")) step();
    return ((int (*)(const char *))dlsym(RTLD_NEXT, "unlink"))(path);
}
