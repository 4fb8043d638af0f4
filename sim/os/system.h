// System calls made directly: libc's wrappers are cancellation points, and the preload library
// and the sanitizers interpose on them. Each gives a negated errno and leaves errno alone.
#pragma once

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace sv::sim::os {

class ErrnoKeeper {
 public:
  ErrnoKeeper() = default;
  ErrnoKeeper(const ErrnoKeeper&) = delete;
  ErrnoKeeper& operator=(const ErrnoKeeper&) = delete;
  ~ErrnoKeeper() { errno = saved_; }

 private:
  int saved_ = errno;
};

class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }

 private:
  sigset_t saved_{};
};

// Around library calls that are cancellation points.
class Uncancellable {
 public:
  Uncancellable() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &saved_); }
  Uncancellable(const Uncancellable&) = delete;
  Uncancellable& operator=(const Uncancellable&) = delete;
  ~Uncancellable() { pthread_setcancelstate(saved_, nullptr); }

 private:
  int saved_ = 0;
};

template <class... Arguments>
long call(long number, Arguments... arguments) {
  const ErrnoKeeper keeper;
  const long result = ::syscall(number, arguments...);
  return result < 0 ? -errno : result;
}

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(long result) : value_(static_cast<int>(result)) {}
  Descriptor(Descriptor&& other) noexcept : value_(other.release()) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(value_, other.value_);
    return *this;
  }
  ~Descriptor() {
    if (*this) call(SYS_close, value_);
  }

  explicit operator bool() const { return value_ >= 0; }
  int get() const { return value_; }
  int error() const { return -value_; }
  int release() { return std::exchange(value_, -EBADF); }

 private:
  int value_ = -EBADF;
};

// Always close-on-exec; what it creates is private to the user.
Descriptor open(const std::string& path, int flags);

// For small files such as those of /proc.
std::optional<std::string> read_file(const std::string& path);

// The letter that /proc gives, or 0.
char thread_state(int32_t process, int32_t thread);

bool has_capability(int capability);

std::string describe(int error_number);
uint64_t random_bits();
// For std::shuffle and its like, where the result must not be guessed.
struct RandomBits {
  using result_type = uint64_t;
  static constexpr uint64_t min() { return 0; }
  static constexpr uint64_t max() { return UINT64_MAX; }
  uint64_t operator()() const { return random_bits(); }
};
std::chrono::nanoseconds monotonic_time();
void sleep_for(std::chrono::nanoseconds duration);
void yield();

// The word may be in shared memory. Waiting ends early if it no longer holds `seen`.
void wait_on(const std::atomic<uint32_t>& word, uint32_t seen, std::chrono::nanoseconds limit);
void wake_all(const std::atomic<uint32_t>& word);

inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

inline void prefetch_for_write(const void* address) {
#if defined(__x86_64__)
  // The builtin gives a read prefetch unless the build targets a newer processor.
  asm volatile("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#else
  __builtin_prefetch(address, 1);
#endif
}

}  // namespace sv::sim::os
