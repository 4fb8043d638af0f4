#include "sim/config/names.h"

#include <infiniband/verbs.h>

namespace sv::sim {

static_assert(kStatusNames.size() == IBV_WC_GENERAL_ERR + 1);
static_assert(kEventNames.size() == IBV_EVENT_GID_CHANGE + 1);
static_assert(kStateNames.size() == IBV_QPS_ERR + 1);
static_assert(kQpTypeNames.size() == IBV_QPT_XRC_RECV + 1);

}  // namespace sv::sim
