// What a program asks of the device, at its peak. `explore` chooses its trials by these.
#pragma once

#include <array>
#include <string_view>

#include "sim/config/config.h"

namespace sv::sim {

struct LowerableLimit {
  std::string_view name;
  uint32_t Limits::*value;
  uint32_t least;  // below which a device would be absurd
};

inline constexpr auto kLowerableLimits = std::to_array<LowerableLimit>({
    {"max_msg_size", &Limits::max_msg_size, 1U << 20},
    {"max_sge_rd", &Limits::max_sge_rd, 1},
    {"max_send_sge", &Limits::max_send_sge, 1},
    {"max_recv_sge", &Limits::max_recv_sge, 1},
    {"max_inline_data", &Limits::max_inline_data, 0},
    {"max_rd_atomic", &Limits::max_rd_atomic, 1},
    {"max_qp_wr", &Limits::max_qp_wr, 16},
    {"max_srq_wr", &Limits::max_srq_wr, 16},
    {"max_cqe", &Limits::max_cqe, 256},
});

enum class Demand : uint8_t {
  threads,      // of one process, that call verbs
  gap_ns,       // between two calls on the fabric, other than polls
  gid_entries,  // one more than the index of a source GID
};
inline constexpr auto kDemandNames =
    std::to_array<std::string_view>({"threads", "gap_ns", "gid_entries"});

inline constexpr size_t kDemandCount = kDemandNames.size() + kLowerableLimits.size();

}  // namespace sv::sim
