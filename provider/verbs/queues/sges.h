// The scatter/gather list of a send or receive WR.
#pragma once

#include <infiniband/verbs.h>

#include <span>

#include "sim/os/error.h"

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

}  // namespace sv::provider
