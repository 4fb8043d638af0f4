// The kernel's responses, as bytes.
#pragma once

#include <vector>

#include "provider/cm/commands.h"
#include "sim/cm/qp_attributes.h"

namespace sv::provider::cm {

using Response = std::vector<std::byte>;

Response encode_number(uint32_t number);
Response encode_event(const sim::cm::IdEvent& event);
Response encode_qp_attributes(const sim::cm::QpAttributes& attributes);
Response encode_query(const sim::Fabric& fabric, const sim::cm::Id& id, Query::Topic topic);

}  // namespace sv::provider::cm
