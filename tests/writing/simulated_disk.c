// Preloaded, this library changes what the file system does, as the environment says:
//
// - With NO_LOCKS, every lock fails as it does on a file system that has none.
// - With JOURNAL, each wait for the disk and each rename adds a line to the file of that name.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static void note(const char* action, const char* path, const char* other) {
  if (getenv("JOURNAL") == NULL) return;
  const int journal = open(getenv("JOURNAL"), O_WRONLY | O_APPEND | O_CREAT, 0666);
  dprintf(journal, "%s %s %s\n", action, path, other);
  close(journal);
}

static int control(int descriptor, int command, void* argument) {
  const int is_lock = command == F_SETLK || command == F_SETLKW || command == F_GETLK ||
                      command == F_OFD_SETLK || command == F_OFD_SETLKW || command == F_OFD_GETLK;
  if (!is_lock || getenv("NO_LOCKS") == NULL) {
    return syscall(SYS_fcntl, descriptor, command, argument);
  }
  errno = ENOLCK;
  return -1;
}

#define CONTROL(name)                          \
  int name(int descriptor, int command, ...) { \
    va_list rest;                              \
    va_start(rest, command);                   \
    void* argument = va_arg(rest, void*);      \
    va_end(rest);                              \
    return control(descriptor, command, argument); \
  }
CONTROL(fcntl)
CONTROL(fcntl64)

int fdatasync(int descriptor) {
  char link[64], path[PATH_MAX] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  if (readlink(link, path, sizeof path - 1) < 0) return -1;
  note("sync", path, "-");
  return 0;
}

int fsync(int descriptor) { return fdatasync(descriptor); }

int rename(const char* from, const char* to) {
  note("rename", from, to);
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}
