// The calls that give memory back to the kernel. Until a region is pinned they are only passed on.
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdarg>

#include "provider/preload/interpose.h"
#include "provider/preload/kernel.h"
#include "provider/preload/watch_hooks.h"

extern "C" __attribute__((visibility("default"))) void* __curbrk;

namespace sv::preload {
namespace {

using sim::Release;

uint64_t pins_made() {
  const provider::KernelHooks* const hooks = kernel();
  return hooks != nullptr ? hooks->watch->pins_made().load() : 0;
}

uint64_t number(const void* address) { return reinterpret_cast<uint64_t>(address); }

uint64_t page_end(uint64_t address) {
  const auto page = static_cast<uint64_t>(getpagesize());
  return (address + page - 1) & -page;
}

// The kernel will refuse an address that is not a page's.
void releasing(const void* start, size_t length, Release call) {
  const uint64_t first = number(start);
  if (pins_made() != 0 && page_end(first) == first)
    kernel()->watch->releasing(first, page_end(first + length), call);
}

// For what can be seen only afterwards.
class Aftermath {
 public:
  explicit Aftermath(Release call) : call_(call) {}

  void note(uint64_t first, uint64_t end, uint64_t copy = 0) const {
    if (pins_ != 0 && first < end)
      kernel()->watch->released(page_end(first), page_end(end), call_, pins_, copy);
  }
  void note_break() const { note(number(__atomic_load_n(&__curbrk, __ATOMIC_ACQUIRE)), break_); }

 private:
  const Release call_;
  const uint64_t pins_ = pins_made();
  const uint64_t break_ = number(__atomic_load_n(&__curbrk, __ATOMIC_ACQUIRE));
};

// glibc's allocator unmaps without a call that we could see, so we read the two words that it keeps
// before each block. Other allocators come through munmap and madvise.
struct Chunk {
  static constexpr size_t kIsMapped = 2;

  size_t lead;  // from the start of its mapping, if it has its own
  size_t size_and_flags;

  static Chunk& of(void* block) { return static_cast<Chunk*>(block)[-1]; }
  bool is_mapped() const { return (size_and_flags & kIsMapped) != 0; }
  uint64_t first() const { return number(this) - lead; }
  uint64_t end() const { return number(this) + (size_and_flags & ~size_t{7}); }
};

// These two are not in the table of SV_INTERPOSE, as they must stay paired with the caller's
// malloc.
constinit NextSymbol next_free{"free", nullptr};
constinit NextSymbol next_realloc{"realloc", nullptr};
constinit bool is_glibcs = false;

__attribute__((constructor)) void identify_allocator() {
  Dl_info allocator{};
  Dl_info libc{};
  next_realloc.get();
  is_glibcs = dladdr(next_free.get(), &allocator) != 0 &&
              dladdr(gnu_get_libc_version(), &libc) != 0 && allocator.dli_fbase == libc.dli_fbase;
}

bool is_watched(const void* block) { return is_glibcs && block != nullptr && pins_made() != 0; }

// dlsym() may itself free something, which is then left.
[[gnu::cold]] void* find_free() {
  static constinit std::atomic<bool> is_looking;
  if (is_looking.exchange(true)) return nullptr;
  return next_free.get();
}

[[gnu::always_inline]] inline void free_watched(void (*next)(void*), void* block) {
  const Aftermath aftermath(Release::free);
  if (Chunk& chunk = Chunk::of(block); chunk.is_mapped()) {
    const Chunk header = chunk;
    releasing(reinterpret_cast<void*>(chunk.first()), chunk.end() - chunk.first(), Release::free);
    chunk = header;
  }
  next(block);
  aftermath.note_break();
}

// An allocator maps memory as it starts, which may be before we have, and dlsym() may allocate.
template <class Result, class... Arguments>
Result pass_on(NextSymbol& symbol, long call, Arguments... arguments) {
  if (void* const next = symbol.address.load(std::memory_order_relaxed))
    return reinterpret_cast<Result (*)(Arguments...)>(next)(arguments...);
  if constexpr (std::is_pointer_v<Result>) {
    return reinterpret_cast<Result>(syscall(call, arguments...));
  } else {
    return static_cast<Result>(syscall(call, arguments...));
  }
}

}  // namespace

SV_EXPORT void our_free(void* block) __asm__("free");
SV_EXPORT void our_free(void* block) {
  void* found = next_free.address.load(std::memory_order_relaxed);
  if (found == nullptr && (found = find_free()) == nullptr) return;
  const auto next = reinterpret_cast<void (*)(void*)>(found);
  is_watched(block) ? free_watched(next, block) : next(block);
}

SV_EXPORT void* our_realloc(void* block, size_t size) __asm__("realloc");
SV_EXPORT void* our_realloc(void* block, size_t size) {
  const auto next = reinterpret_cast<void* (*)(void*, size_t)>(next_realloc.get());
  if (!is_watched(block)) return next(block, size);
  const Aftermath aftermath(Release::realloc);
  const Chunk& chunk = Chunk::of(block);
  const auto [first, end] =
      chunk.is_mapped() ? std::array{chunk.first(), chunk.end()} : std::array<uint64_t, 2>{};
  void* const result = next(block, size);
  if (result == block && end != 0) {
    aftermath.note(chunk.end(), end);
  } else if (result != nullptr || size == 0) {
    aftermath.note(first, end, result != nullptr ? first + (number(result) - number(block)) : 0);
  }
  aftermath.note_break();
  return result;
}

SV_INTERPOSE(int, munmap, void* start, size_t length) {
  releasing(start, length, Release::munmap);
  return pass_on<int>(symbol_munmap, SYS_munmap, start, length);
}

// MADV_FREE releases nothing that is pinned.
SV_INTERPOSE(int, madvise, void* start, size_t length, int advice) {
  if (advice == MADV_DONTNEED) releasing(start, length, Release::madvise);
  return pass_on<int>(symbol_madvise, SYS_madvise, start, length, advice);
}

#define SV_MAPS(name)                                                                           \
  SV_INTERPOSE(void*, name, void* start, size_t length, int rights, int flags, int file,        \
               off_t offset) {                                                                  \
    if ((flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED)                               \
      releasing(start, length, Release::mmap);                                                  \
    return pass_on<void*>(symbol_##name, SYS_mmap, start, length, rights, flags, file, offset); \
  }
SV_MAPS(mmap)
SV_MAPS(mmap64)

SV_INTERPOSE(void*, mremap, void* start, size_t length, size_t new_length, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  void* const target = (flags & ~MREMAP_MAYMOVE) != 0 ? va_arg(rest, void*) : nullptr;
  va_end(rest);
  if ((flags & MREMAP_FIXED) != 0) releasing(target, new_length, Release::mremap);
  const Aftermath aftermath(Release::mremap);
  void* const result = next_mremap()(start, length, new_length, flags, target);
  if (result == start) {
    aftermath.note(number(start) + new_length, number(start) + length);
  } else if (result != MAP_FAILED) {
    aftermath.note(number(start), number(start) + length, number(result));
  }
  return result;
}

SV_INTERPOSE(int, shmdt, const void* segment) {
  if (pins_made() != 0) kernel()->watch->detaching(number(segment));
  return next_shmdt()(segment);
}

SV_INTERPOSE(int, brk, void* end) {
  const Aftermath aftermath(Release::brk);
  const int result = next_brk()(end);
  aftermath.note_break();
  return result;
}

SV_INTERPOSE(void*, sbrk, intptr_t change) {
  const Aftermath aftermath(Release::brk);
  void* const result = next_sbrk()(change);
  aftermath.note_break();
  return result;
}

}  // namespace sv::preload
