// What a rule does to the thread that is calling a verb.
#pragma once

#include <optional>

#include "sim/faults/fault_point.h"

namespace sv::sim {

// Asks the `call` point of a verb that is off the data path, and does what fires. It throws
// sim::Error for an errno.
void pass_call(Process& process, Verb verb, const Identity& party, QpContext* qp = nullptr,
               std::optional<ibv_qp_state> qp_state = {});

// The same for a firing already decided; it gives the errno, or 0.
int obey_at_call(Process& process, const ArmedRule& rule, const Identity& party, QpContext* qp);

// Spans a call, outside its locks, so that a `delay_return` can sleep at its end.
class CallSpan {
 public:
  explicit CallSpan(bool is_watched = true) : is_watched_(is_watched) {}
  CallSpan(const CallSpan&) = delete;
  CallSpan& operator=(const CallSpan&) = delete;
  ~CallSpan() {
    if (is_watched_) [[unlikely]]
      sleep_if_owed();
  }

 private:
  static void sleep_if_owed();

  const bool is_watched_;
};

}  // namespace sv::sim
