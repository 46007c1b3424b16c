// Preloaded, this library makes local files behave as those on an NFS server can:
//
// - The server's clock is an hour behind ours, and its timestamps advance in steps of two seconds.
// - Reading a file that has been replaced since it was opened fails with ESTALE.
// - Another client replaces a file with FILE.next, if that exists, after the fourth read of it.
// - Every read of a file fails with ESTALE while FILE.stale exists.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

static int with_server_times(int result, struct stat* status) {
  status->st_ctim = (struct timespec){.tv_sec = status->st_ctime / 2 * 2 - 3600};
  status->st_mtim = status->st_ctim;
  return result;
}

int stat(const char* path, struct stat* status) {
  return with_server_times(fstatat(AT_FDCWD, path, status, 0), status);
}

int fstat(int descriptor, struct stat* status) {
  return with_server_times(fstatat(descriptor, "", status, AT_EMPTY_PATH), status);
}

int fstatfs(int descriptor, struct statfs* volume) {
  const int result = syscall(SYS_fstatfs, descriptor, volume);
  volume->f_type = NFS_SUPER_MAGIC;
  return result;
}

int statfs(const char* path, struct statfs* volume) {
  const int result = syscall(SYS_statfs, path, volume);
  volume->f_type = NFS_SUPER_MAGIC;
  return result;
}

ssize_t pread(int descriptor, void* into, size_t size, off_t offset) {
  char link[64], path[PATH_MAX] = "", beside[PATH_MAX + 8];
  struct stat status;
  snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  if (readlink(link, path, sizeof path - 1) < 0 || fstat(descriptor, &status) != 0) return -1;
  snprintf(beside, sizeof beside, "%s.stale", path);
  if (status.st_nlink == 0 || access(beside, F_OK) == 0) {
    errno = ESTALE;
    return -1;
  }
  const ssize_t count = syscall(SYS_pread64, descriptor, into, size, offset);
  snprintf(beside, sizeof beside, "%s.next", path);
  static _Atomic int reads;
  if (access(beside, F_OK) == 0 && ++reads == 4) rename(beside, path);
  return count;
}
