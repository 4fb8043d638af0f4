#include "provider/verbs/completion/pacer.h"

#include "sim/os/system.h"

namespace sv::provider {
namespace {

namespace os = sim::os;

constexpr uint32_t kShortestStream = 16;
constexpr sim::Duration kStandBack = std::chrono::microseconds(3);

}  // namespace

void Pacer::note_poll(uint32_t completions, bool has_caught_up) {
  const uint32_t sends = get(sends_);
  unanswered_ = get(sends_seen_) == sends ? unanswered_ + completions : 0;
  set(sends_seen_, sends);
  set(is_streaming_, completions != 0 && has_caught_up && unanswered_ >= kShortestStream);
  if (completions != 0) set(empty_polls_, 0);
}

void Pacer::pace(const sim::Process& process, bool is_empty) {
  // A poller on the heels of a stream takes each cache line from the sender while it is being
  // written. Standing back once lets the sender fill many. A program that answers what it gets
  // never does.
  if (get(is_streaming_)) {
    set(is_streaming_, false);
    if (get(sends_) != get(sends_seen_) || process.is_oversubscribed()) return;
    for (const sim::Time end = os::monotonic_time() + kStandBack; os::monotonic_time() < end;)
      os::relax();
  } else if (is_empty) {
    // A CQ for sends may stay empty while its program is busy with others.
    if (get(sends_) != get(sends_when_empty_)) {
      set(sends_when_empty_, get(sends_));
      set(empty_polls_, 0);
    }
    const bool gives_way = get(empty_polls_) + 1 >= process.spin_limit();
    set(empty_polls_, gives_way ? 0 : get(empty_polls_) + 1);
    if (gives_way) os::yield();
  }
}

}  // namespace sv::provider
