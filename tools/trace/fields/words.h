// The words of the trace format.
#pragma once

#include "tools/trace/fields/vocabulary.h"

namespace sv::tools::words {

const Vocabulary& points();
const Vocabulary& actions();
const Vocabulary& opcodes();
const Vocabulary& verbs();
const Vocabulary& qp_types();
const Vocabulary& packet_kinds();
const Vocabulary& cm_messages();
const Vocabulary& directions();
const Vocabulary& queues();
const Vocabulary& scopes();  // 1: the whole run
const Vocabulary& beginnings();
const Vocabulary& lane_speeds();
const Vocabulary& link_widths();
const Vocabulary& rail_wirings();  // 1: routed
const Vocabulary& host_networks();
const Vocabulary& moments();
const Vocabulary& statuses();
const Vocabulary& errnos();
const Vocabulary& async_events();
const Vocabulary& cm_events();
const Vocabulary& schedules();
const Vocabulary& link_layers();
const Vocabulary& transports();
const Vocabulary& gid_slots();
const Vocabulary& error_fields();
const Vocabulary& qp_states();
const Vocabulary& port_states();
const Vocabulary& completion_opcodes();
const Vocabulary& rights();  // each stands for its bit's index
const Vocabulary& orders();
const Vocabulary& counters();

}  // namespace sv::tools::words
