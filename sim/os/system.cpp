#include "sim/os/system.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/futex.h>

#include <array>
#include <climits>
#include <cstring>
#include <ctime>

#include "sim/os/hash.h"
#include "sim/os/text.h"

namespace sv::sim::os {
namespace {

timespec to_timespec(std::chrono::nanoseconds duration) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(duration);
  return {.tv_sec = seconds.count(), .tv_nsec = (duration - seconds).count()};
}

}  // namespace

Descriptor open(const std::string& path, int flags) {
  Descriptor file(call(SYS_openat, AT_FDCWD, path.c_str(), flags | O_CLOEXEC, 0600));
  // The umask may have taken away the user's own rights.
  if (file && (flags & O_CREAT) != 0) call(SYS_fchmod, file.get(), 0600);
  return file;
}

std::optional<std::string> read_file(const std::string& path) {
  const Descriptor file = open(path, O_RDONLY);
  if (!file) return std::nullopt;
  std::string content;
  std::array<char, 4096> block{};
  while (true) {
    const long count = call(SYS_read, file.get(), block.data(), block.size());
    if (count == 0) return content;
    if (count < 0 && count != -EINTR) return std::nullopt;
    if (count > 0) content.append(block.data(), count);
  }
}

char thread_state(int32_t process, int32_t thread) {
  const auto stat = read_file(concat("/proc/", process, "/task/", thread, "/stat"));
  const size_t name_end = stat ? stat->rfind(") ") : std::string::npos;
  return name_end == std::string::npos ? '\0' : (*stat)[name_end + 2];
}

bool has_capability(int capability) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return call(SYS_capget, &header, sets.data()) == 0 &&
         (sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability)) != 0;
}

std::string describe(int error_number) {
  std::array<char, 128> buffer{};
  return strerror_r(error_number, buffer.data(), buffer.size());
}

uint64_t random_bits() {
  uint64_t bits = 0;
  call(SYS_getrandom, &bits, sizeof bits, 0);
  return mix(bits, monotonic_time().count(), getpid());
}

std::chrono::nanoseconds monotonic_time() {
  return std::chrono::steady_clock::now().time_since_epoch();
}

void sleep_for(std::chrono::nanoseconds duration) {
  timespec left = to_timespec(duration);
  while (call(SYS_nanosleep, &left, &left) == -EINTR) {
  }
}

void yield() { call(SYS_sched_yield); }

void wait_on(const std::atomic<uint32_t>& word, uint32_t seen, std::chrono::nanoseconds limit) {
  if (limit.count() <= 0) return;
  const timespec timeout = to_timespec(limit);
  call(SYS_futex, &word, FUTEX_WAIT, seen, &timeout, nullptr, 0);
}

void wake_all(const std::atomic<uint32_t>& word) {
  call(SYS_futex, &word, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

}  // namespace sv::sim::os
