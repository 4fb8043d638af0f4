// The QP state machine: which moves there are, and the attributes that each takes.
#pragma once

#include <infiniband/verbs.h>

namespace sv::sim {

// Throws EINVAL, naming what is missing or out of place. Gives the mask without the attributes
// that mean nothing to this type of QP, which Linux passes over.
int check_transition(ibv_qp_type type, ibv_qp_state from, ibv_qp_state to, int mask);

// The least mask with which it passes, if any does.
int required_for(ibv_qp_type type, ibv_qp_state from, ibv_qp_state to);

}  // namespace sv::sim
