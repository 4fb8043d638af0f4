// Tells a program built with ThreadSanitizer of the ordering that our rings give, which it cannot
// see: it would take a completed copy and the reading of its bytes for a race.
#pragma once

extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __tsan_acquire(void* address);
[[gnu::weak, gnu::visibility("default")]] void __tsan_release(void* address);
[[gnu::weak, gnu::visibility("default")]] void __lsan_disable();
[[gnu::weak, gnu::visibility("default")]] void __lsan_enable();
}

namespace sv::sim::os {

inline void happens_before(void* token) {
  if (__tsan_release != nullptr) [[unlikely]]
    __tsan_release(token);
}

inline void happens_after(void* token) {
  if (__tsan_acquire != nullptr) [[unlikely]]
    __tsan_acquire(token);
}

// Hides from LeakSanitizer what is allocated meanwhile, where it could not follow the pointers.
class UntrackedAllocations {
 public:
  UntrackedAllocations() {
    if (__lsan_disable != nullptr) __lsan_disable();
  }
  ~UntrackedAllocations() {
    if (__lsan_enable != nullptr) __lsan_enable();
  }
};

}  // namespace sv::sim::os
