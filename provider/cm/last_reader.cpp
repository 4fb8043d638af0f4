#include "provider/cm/last_reader.h"

#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <optional>
#include <utility>

#include "sim/os/system.h"

namespace sv::provider::cm {
namespace {

namespace os = sim::os;
using namespace std::chrono_literals;

constexpr auto kTurn = 5ms;  // of the reader's own processor time
constexpr auto kLongestWait = 1s;
// A brief sleep may be for a lock, such as the one under which valgrind runs one thread at a time.
constexpr auto kNap = 250us;
constexpr int kNapsOfSleep = 6;

// None once the thread has ended.
std::optional<std::chrono::nanoseconds> time_used(clockid_t clock) {
  timespec used{};
  if (os::call(SYS_clock_gettime, clock, &used) != 0) return std::nullopt;
  return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
}

}  // namespace

LastReader::Busy::Busy(LastReader* reader) : reader_(reader) {
  if (reader == nullptr) return;
  Thread self{gettid(), 0};
  pthread_getcpuclockid(pthread_self(), &self.clock);
  reader->thread_ = self;
  ++reader->busy_readers_;
  ++reader->reads_;
}

LastReader::Busy::~Busy() {
  if (reader_ != nullptr) --reader_->busy_readers_;
}

bool LastReader::let_settle() const {
  const uint32_t reads = reads_;
  wait();
  return reads_ != reads;
}

void LastReader::wait() const {
  const Thread reader = thread_;
  if (reader.id == 0 || reader.id == gettid()) return;
  const auto at_first = time_used(reader.clock);
  const auto give_up = os::monotonic_time() + kLongestWait;
  auto last_seen = at_first;
  for (int naps = 0; at_first && naps < kNapsOfSleep && os::monotonic_time() < give_up; ++naps) {
    os::sleep_for(kNap);
    const auto used = time_used(reader.clock);
    if (!used || *used - *at_first > kTurn) return;
    const char state = os::thread_state(getpid(), reader.id);
    if (std::exchange(last_seen, used) != used || state == 'R' || state == 'D' ||
        busy_readers_ != 0)
      naps = 0;
  }
}

}  // namespace sv::provider::cm
