// Registered memory that the program lets go of. Each case fails unless the device keeps the old
// pages, and `nearly` registers the new ones.
#include <malloc.h>
#include <sys/shm.h>
#include <sys/wait.h>

#include "subject.h"

enum { OLD = 1, NEW = 2, LARGE = 1 << 20 };

static char* peer_bytes(void) { return pair.server.buffer->addr; }

static struct ibv_mr* fill_and_register(char* memory, size_t length) {
  memset(memory, OLD, length);
  return MADE(ibv_reg_mr(pd, memory, length, WRITABLE));
}

static char sent_from(const struct ibv_mr* region, size_t offset) {
  transfer(IBV_WR_RDMA_WRITE, part_of(region, offset, MESSAGE_BYTES), NULL);
  return peer_bytes()[MESSAGE_BYTES - 1];
}

// The program has other pages there by now.
static void use_again(struct ibv_mr* region) {
  char* const memory = region->addr;
  const size_t length = region->length;
  memset(memory, NEW, length);
  if (!wrongly) {
    MUST(ibv_dereg_mr(region));
    region = MADE(ibv_reg_mr(pd, memory, length, WRITABLE));
  }
  EXPECT(sent_from(region, length - MESSAGE_BYTES) == (wrongly ? OLD : NEW));
  MUST(ibv_dereg_mr(region));
}

static void map_again(void* memory, size_t length, int how) {
  EXPECT(mmap(memory, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | how, -1, 0) ==
         memory);
}

CASE(discarded) {
  struct ibv_mr* region = fill_and_register(map_pages(4), 4 * page);
  for (int round = 0; round < 2; ++round) {
    MUST(madvise(region->addr, 4 * page, MADV_DONTNEED));
    EXPECT(*(char*)region->addr == 0);
  }
  use_again(region);
}

CASE(unmapped) {
  struct ibv_mr* region = fill_and_register(map_pages(4), 4 * page);
  MUST(munmap(region->addr, 4 * page));
  map_again(region->addr, 4 * page, MAP_FIXED_NOREPLACE);
  use_again(region);
}

CASE(mapped_over) {
  struct ibv_mr* region = fill_and_register(map_pages(4), 4 * page);
  map_again(region->addr, 4 * page, MAP_FIXED);
  use_again(region);
}

CASE(moved) {
  struct ibv_mr* region = fill_and_register(map_pages(4), 4 * page);
  char* const target = map_pages(4);
  EXPECT(mremap(region->addr, 4 * page, 4 * page, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target);
  EXPECT(target[0] == OLD);
  map_again(region->addr, 4 * page, MAP_FIXED_NOREPLACE);
  use_again(region);
}

CASE(detached) {
  const int segment = shmget(IPC_PRIVATE, 4 * page, 0600);
  struct ibv_mr* region = fill_and_register(shmat(segment, NULL, 0), 4 * page);
  MUST(shmctl(segment, IPC_RMID, NULL));
  MUST(shmdt(region->addr));
  map_again(region->addr, 4 * page, MAP_FIXED_NOREPLACE);
  use_again(region);
}

// What the allocator keeps is still the region's.
CASE(freed) {
  mallopt(M_MMAP_THRESHOLD, wrongly ? LARGE : 2 * LARGE);
  mallopt(M_TRIM_THRESHOLD, 4 * LARGE);
  struct ibv_mr* region = fill_and_register(MADE(malloc(LARGE)), LARGE);
  free(region->addr);
  EXPECT(sent_from(region, LARGE / 2) == OLD);
  MUST(ibv_dereg_mr(region));
}

CASE(reallocated) {
  mallopt(M_MMAP_THRESHOLD, LARGE / 2);
  struct ibv_mr* region = fill_and_register(MADE(malloc(LARGE)), LARGE);
  char* const smaller = MADE(realloc(region->addr, LARGE / 2));
  sent_from(region, wrongly ? LARGE - MESSAGE_BYTES : 0);
  MUST(ibv_dereg_mr(region));
  free(smaller);
}

CASE(trimmed) {
  mallopt(M_MMAP_THRESHOLD, 4 * LARGE);
  mallopt(M_TRIM_THRESHOLD, wrongly ? 0 : 4 * LARGE);
  mallopt(M_TOP_PAD, 0);
  // So that what is allocated later lies below the block.
  void* room = MADE(malloc(LARGE));
  char* const block = MADE(malloc(2 * LARGE));
  free(room);
  struct ibv_mr* region = fill_and_register(block, 2 * LARGE);
  free(region->addr);
  sent_from(region, LARGE);
  MUST(ibv_dereg_mr(region));
}

CASE(written_by_peer) {
  char* const memory = map_pages(1);
  struct ibv_mr* region = fill_and_register(memory, page);
  if (wrongly) MUST(madvise(memory, page, MADV_DONTNEED));
  memset(pair.client.buffer->addr, NEW, MESSAGE_BYTES);
  const struct ibv_sge far = part_of(region, 0, MESSAGE_BYTES);
  transfer(IBV_WR_RDMA_WRITE, whole(pair.client.buffer), &far);
  EXPECT(memory[0] == (wrongly ? 0 : NEW));
  EXPECT(sent_from(region, 0) == NEW);
  MUST(ibv_dereg_mr(region));
}

CASE(partly_discarded) {
  char* const memory = map_pages(8);
  struct ibv_mr* inner = fill_and_register(memory + page, 2 * page);
  struct ibv_mr* outer = fill_and_register(memory, 8 * page);
  for (size_t index = 1; index < 8; index += 2)
    MUST(madvise(memory + index * page, page, MADV_DONTNEED));
  memset(memory, NEW, 8 * page);
  for (size_t index = 0; index < 8; index += wrongly ? 1 : 2)
    EXPECT(sent_from(outer, index * page) == (index % 2 == 1 ? OLD : NEW));
  MUST(ibv_dereg_mr(outer));
  EXPECT(sent_from(inner, wrongly ? 0 : page) == (wrongly ? OLD : NEW));
  MUST(ibv_dereg_mr(inner));
}

// None of these takes a page from its region.
CASE(kept) {
  char* const shared = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  char* const memory = map_pages(3);
  struct ibv_mr* regions[] = {fill_and_register(shared, page), fill_and_register(memory, page),
                              fill_and_register(memory + page, page),
                              MADE(ibv_reg_mr(pd, memory + 2 * page, page, IBV_ACCESS_ON_DEMAND))};
  MUST(madvise(shared, page, MADV_DONTNEED));
  EXPECT(munmap(memory + 1, page) != 0);
  if (mlock(memory + page, page) == 0) madvise(memory + page, page, MADV_DONTNEED);
  MUST(madvise(memory + 2 * page, page, MADV_DONTNEED));
  if (fork() == 0) _exit(munmap(memory, page));
  wait(NULL);
  for (size_t index = 0; index < 4; ++index) {
    memset(regions[index]->addr, NEW, page);
    EXPECT(sent_from(regions[index], 0) == NEW);
    MUST(ibv_dereg_mr(regions[index]));
  }
}
