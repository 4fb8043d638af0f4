// What posting to a QP's receive queue and to an SRQ have in common.
#pragma once

#include "provider/checks/buffer.h"
#include "provider/verbs/core/call_point.h"
#include "provider/verbs/core/guard.h"
#include "provider/verbs/queues/sges.h"

namespace sv::provider {

[[gnu::cold]] inline void poison_buffers(sim::Process& process, uint32_t pd,
                                         std::span<const ibv_sge> sges) {
  for (const ibv_sge& sge : sges)
    Buffer(process, pd, sge, IBV_ACCESS_LOCAL_WRITE).fill(sim::kPoisonByte);
}

// Calls `post_one` for each WR, under `mutex`, until it throws or a rule refuses one. Gives the
// errno.
template <class PostOne>
int post_receives(CallPoint& calls, sim::Verb verb, uint32_t qp, std::mutex& mutex, ibv_recv_wr* wr,
                  ibv_recv_wr** bad, const PostOne& post_one) {
  int error = 0;
  try {
    const bool is_watched = calls.is_watched();
    const sim::CallSpan span(is_watched);
    const ibv_recv_wr* refused = nullptr;
    if (is_watched) [[unlikely]] {
      refused = calls.screen(wr, error, [](const ibv_recv_wr& each) {
        return sim::Occasion{.wr_id = each.wr_id, .length = total_length(sges_of(each))};
      });
    }
    const std::lock_guard lock(mutex);
    for (; wr != refused; wr = wr->next) post_one(*wr);
  } catch (const std::exception& exception) {
    error = explain_refusal(verb, exception, qp);
  }
  if (error != 0 && bad != nullptr) *bad = wr;
  return error;
}

}  // namespace sv::provider
