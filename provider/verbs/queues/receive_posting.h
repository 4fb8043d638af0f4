// What posting to a QP's receive queue and to an SRQ have in common.
#pragma once

#include <span>

#include "provider/verbs/core/call_point.h"
#include "provider/verbs/core/guard.h"

namespace sv::provider {

inline uint64_t total_length(std::span<const ibv_sge> sges) {
  uint64_t length = 0;
  for (const ibv_sge& sge : sges) length += sge.length;
  return length;
}

template <class Wr>
std::span<const ibv_sge> sges_of(const Wr& wr) {
  return {wr.sg_list,
          wr.sg_list != nullptr && wr.num_sge > 0 ? static_cast<size_t>(wr.num_sge) : 0};
}

// Throws `error` if the list is too long.
template <class Wr>
std::span<const ibv_sge> checked_sges(const Wr& wr, uint32_t most, int error) {
  if (static_cast<uint32_t>(wr.num_sge) > most) [[unlikely]] {
    sim::refuse(wr.num_sge < 0 ? EINVAL : error, "wr_id ", sim::Hex{wr.wr_id}, " has ", wr.num_sge,
                " SGEs, and the queue was made for ", most);
  }
  if (wr.num_sge != 0 && wr.sg_list == nullptr) [[unlikely]] {
    sim::refuse(EINVAL, "wr_id ", sim::Hex{wr.wr_id}, " has a num_sge, and no sg_list");
  }
  return {wr.sg_list, static_cast<size_t>(wr.num_sge)};
}

// Calls `post_one` for each WR, under `mutex`, until it throws or a rule refuses one. Gives the
// errno.
template <class PostOne>
int post_receives(CallPoint& calls, sim::Verb verb, uint32_t qp, std::mutex& mutex, ibv_recv_wr* wr,
                  ibv_recv_wr** bad, const PostOne& post_one) {
  int error = 0;
  try {
    const ibv_recv_wr* refused = nullptr;
    if (calls.is_watched()) [[unlikely]] {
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
