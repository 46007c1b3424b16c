// Simulates a cluster's file system. Preloaded, it delays every open of a path that says so.
#define _GNU_SOURCE
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int delayed(int folder, const char* path, int flags, int mode) {
  const struct timespec latency = {.tv_nsec = 2 * 1000 * 1000};
  if (strstr(path, "/slow-to-open/") != NULL) nanosleep(&latency, NULL);
  return syscall(SYS_openat, folder, path, flags, mode);
}

static int delayed_here(const char* path, int flags, int mode) {
  return delayed(AT_FDCWD, path, flags, mode);
}

// The C library declares these with `...`, so they get their names from the assembler.
#define REPLACE(name, by) __typeof__(by) slow_##name __asm__(#name) __attribute__((alias(#by)))
REPLACE(open, delayed_here);
REPLACE(open64, delayed_here);
REPLACE(openat, delayed);
REPLACE(openat64, delayed);
