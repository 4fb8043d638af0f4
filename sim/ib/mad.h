// Management datagrams, which the general services QPs exchange (IBA 13.4), and among them those of
// the connection manager (IBA 12.6).
#pragma once

#include <optional>

#include "sim/ib/packet.h"

namespace sv::sim::ib {

inline constexpr hw::Qpn kGsiQpn{1};
inline constexpr uint32_t kGsiQkey = 0x80010000;

using Mad = std::array<uint8_t, 256>;

enum class CmAttribute : uint16_t {
  req = 0x10,
  mra,
  rej,
  rep,
  rtu,
  dreq,
  drep,
  sidr_req,
  sidr_rep
};

// The fields of all of them. Which count follows from the attribute.
struct CmMad {
  CmAttribute attribute{};
  uint64_t transaction = 0;
  uint64_t local_id = 0;  // the sender's communication ID
  uint64_t remote_id = 0;
  uint64_t service_id = 0;
  uint64_t guid = 0;
  uint64_t ece_vendor = 0;
  uint64_t ece_options = 0;
  uint64_t qkey = 0;
  uint64_t qpn = 0;
  uint64_t starting_psn = 0;
  uint64_t responder_resources = 0;
  uint64_t initiator_depth = 0;
  uint64_t flow_control = 0;
  uint64_t retry_count = 0;
  uint64_t rnr_retry_count = 0;
  uint64_t srq = 0;
  uint64_t service_type = 0;
  uint64_t extended_type = 0;
  uint64_t response_timeout = 0;
  uint64_t max_retries = 0;
  uint64_t pkey = 0;
  uint64_t lid = 0;
  uint64_t mtu = 0;
  uint64_t traffic_class = 0;
  uint64_t hop_limit = 0;
  uint64_t ack_timeout = 0;
  uint64_t answered = 0;  // by an MRA or a REJ: 0 for a REQ, 1 for a REP, 2 for neither
  uint64_t status = 0;    // of a SIDR_REP, or the reason of a REJ
  uint64_t info_length = 0;
  IpAddress local_gid{};
  IpAddress remote_gid{};
  std::array<uint8_t, 224> private_data{};

  bool operator==(const CmMad&) const = default;
};

Mad encode(const CmMad& fields);
// None unless it is one of the connection manager's.
std::optional<CmMad> decode_cm(const Mad& mad);

// The answer to a Get or a Set that nobody serves. Others get none (mad.c,
// generate_unmatched_resp).
std::optional<Mad> refusal_of(const Mad& mad);

}  // namespace sv::sim::ib
