// The `call` point of a verb on the data path, which must cost nothing when no rule names it.
#pragma once

#include <mutex>

#include "sim/faults/calls.h"
#include "sim/process/process.h"

namespace sv::provider {

// Ask it with no lock held: a rule may sleep, or fail the QP.
class CallPoint {
 public:
  CallPoint(sim::Process& process, uint32_t device, sim::Verb verb, sim::QpContext* qp = nullptr)
      : process_(process), qp_(qp), device_(static_cast<uint16_t>(device)), verb_(verb) {}

  bool is_watched() const { return process_.rules().watches(verb_); }

  // Gives the errno that a rule asks for, having explained it, or 0.
  int pass(sim::Occasion occasion = {});

  // Each WR of a list is one match. Gives the first that is to be refused, or null.
  template <class Wr, class Describe>
  Wr* screen(Wr* list, int& error, Describe describe) {
    while (list != nullptr && (error = pass(describe(*list))) == 0) list = list->next;
    return list;
  }

 private:
  sim::Process& process_;
  sim::QpContext* const qp_;
  const uint16_t device_;
  const sim::Verb verb_;
  std::mutex mutex_;
  std::unique_ptr<sim::FaultPoint> point_;
};

}  // namespace sv::provider
