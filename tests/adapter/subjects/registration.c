// What ibv_reg_mr refuses, and what it costs.
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>

#include "subject.h"

static void accepts(void* address, size_t length, int access) {
  MUST(ibv_dereg_mr(MADE(ibv_reg_mr(pd, address, length, access))));
}

CASE(iova_offset) {
  char* const memory = map_pages(2);
  REFUSED(ibv_reg_mr_iova(pd, memory + 100, 1000, 0, WRITABLE), EINVAL);
  REFUSED(ibv_reg_mr_iova(pd, memory, 1000, 8, WRITABLE | IBV_ACCESS_ON_DEMAND), EINVAL);
  MUST(ibv_dereg_mr(MADE(ibv_reg_mr_iova(pd, memory + 100, 1000, 100, WRITABLE))));
  accepts(memory + 100, 1000, WRITABLE | IBV_ACCESS_ZERO_BASED);
}

// Within a page, Linux pins that page.
CASE(empty_region) {
  char* const memory = map_pages(1);
  REFUSED(ibv_reg_mr(pd, memory, 0, WRITABLE), EINVAL);
  REFUSED(ibv_reg_mr(pd, NULL, 0, 0), EINVAL);
  REFUSED(ibv_reg_mr(pd, (void*)8, 0, 0), EFAULT);
  accepts(memory + 8, 0, WRITABLE);
}

CASE(read_only) {
  for (size_t pages = 1; pages <= 1024; pages *= 1024) {
    char* const memory = map_pages(pages);
    MUST(mprotect(memory + (pages - 1) * page, page, PROT_READ));
    REFUSED(ibv_reg_mr(pd, memory, pages * page, IBV_ACCESS_MW_BIND), EFAULT);
    REFUSED(ibv_reg_mr(pd, memory, pages * page, IBV_ACCESS_LOCAL_WRITE), EFAULT);
    struct ibv_mr* region = MADE(ibv_reg_mr(pd, memory, pages * page, IBV_ACCESS_REMOTE_READ));
    EXPECT(ibv_rereg_mr(region, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, IBV_ACCESS_MW_BIND));
    MUST(ibv_dereg_mr(region));
  }
}

static char* map_file(int file, size_t length, size_t mapped, int sharing) {
  MUST(ftruncate(file, (off_t)length));
  char* const memory = mmap(NULL, mapped, PROT_READ | PROT_WRITE, sharing, file, 0);
  EXPECT(memory != MAP_FAILED);
  return memory;
}

CASE(past_end_of_file) {
  for (size_t length = page; length <= 1024 * page; length *= 1024) {
    for (int sharing = MAP_SHARED; sharing <= MAP_PRIVATE; ++sharing) {
      char* const memory = map_file(memfd_create("short", 0), length - 1, length + page, sharing);
      REFUSED(ibv_reg_mr(pd, memory, length + 1, WRITABLE), EFAULT);
      REFUSED(ibv_reg_mr(pd, memory, length + 1, 0), EFAULT);
      accepts(memory, length, WRITABLE);
    }
  }
}

// In the working folder.
CASE(disk_file) {
  const int file = open("mapped", O_RDWR | O_CREAT, 0600);
  accepts(map_file(memfd_create("memory", 0), page, page, MAP_SHARED), page, WRITABLE);
  accepts(map_file(file, page, page, MAP_PRIVATE), page, WRITABLE);
  accepts(map_file(file, page, page, MAP_SHARED), page, IBV_ACCESS_REMOTE_READ);
  accepts(map_file(file, page, page, MAP_SHARED), page, WRITABLE);
}

static int walks;

__attribute__((visibility("default"), no_sanitize("address", "thread"))) int dl_iterate_phdr(
    int (*visit)(struct dl_phdr_info*, size_t, void*), void* argument) {
  ++walks;
  return ((__typeof__(dl_iterate_phdr)*)dlsym(RTLD_NEXT, "dl_iterate_phdr"))(visit, argument);
}

CASE(libraries_are_walked_once) {
  char* const memory = map_pages(1);
  int after_first = 0;
  for (int round = 0; round < 100; ++round) {
    accepts(memory, page, WRITABLE);
    accepts(memory, page, 0);
    if (round == 0) after_first = walks;
  }
  EXPECT(after_first > 0 && walks == after_first);
}
