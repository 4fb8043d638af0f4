// Standing in front of libc's functions.
#pragma once

#include <atomic>
#include <cerrno>
#include <span>

namespace sv::preload {

// The definition of a symbol that comes after ours. All are looked up as the library loads, since
// dlsym() is not safe in a signal handler or a vfork child; calls made before that look up their
// own.
struct NextSymbol {
  const char* name;
  std::atomic<void*> address;

  void* get();
};

std::span<NextSymbol> interposed();

// Turns a negated errno into libc's way of failing.
template <class Result>
Result as_libc_result(Result result) {
  if (result >= 0) return result;
  errno = static_cast<int>(-result);
  return -1;
}

}  // namespace sv::preload

#define SV_EXPORT extern "C" __attribute__((visibility("default")))

// Begins our definition of `name`, known here as our_NAME; next_NAME() gives libc's. The other
// name keeps clear of the headers' inline wrappers, redirections and nonnull promises.
#define SV_INTERPOSE(Result, name, ...)                                                           \
  __attribute__((section("sv_next"), used,                                                        \
                 aligned(sizeof(void*)))) static constinit sv::preload::NextSymbol symbol_##name{ \
      #name, nullptr};                                                                            \
  SV_EXPORT Result our_##name(__VA_ARGS__) __asm__(#name);                                        \
  [[maybe_unused]] static auto next_##name() {                                                    \
    return reinterpret_cast<decltype(&our_##name)>(symbol_##name.get());                          \
  }                                                                                               \
  SV_EXPORT Result our_##name(__VA_ARGS__)
