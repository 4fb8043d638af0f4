// The kernel's responses, as bytes.
#pragma once

#include <vector>

#include "provider/cm/commands.h"
#include "sim/cm/connections.h"

namespace sv::provider::cm {

using Response = std::vector<std::byte>;

Response encode_number(uint32_t number);
Response encode_event(const sim::cm::IdEvent& event);
Response encode_qp_attributes(const sim::cm::QpAttributes& attributes);
Response encode_query(const sim::Fabric& fabric, const sim::cm::Id& id, Query::Topic topic);

// The value of RDMA_OPTION_IB_PATH. Throws EINVAL.
sim::cm::Route decode_path(std::span<const std::byte> bytes);

}  // namespace sv::provider::cm
