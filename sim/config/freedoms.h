// What an adapter may do and the default does not, each as a named behaviour. Errors and losses are
// not here: those are faults, which rules inject.
#pragma once

#include <string_view>

#include "sim/config/config.h"

namespace sv::sim {

enum class Sort : uint8_t {
  borne,   // a correct program bears it: `strict` has it on, and `chaos` draws it by the seed
  custom,  // it breaks what is not promised but much good software relies on: only ever asked for
};

struct Freedom {
  std::string_view key;  // in a trace's `behaviour`
  bool Behaviour::*is_taken;
  Sort sort;
  std::string_view help;
};

inline constexpr auto kFreedoms = std::to_array<Freedom>({
    {"slow_connection_manager", &Behaviour::slow_connection_manager, Sort::borne,
     "Each connection message takes 2 ms, so data can come before ESTABLISHED."},
    {"late_async_events", &Behaviour::late_async_events, Sort::borne,
     "The async events of a QP that has failed come 2 ms after its flushes."},
    {"lazy_reads", &Behaviour::lazy_reads, Sort::borne,
     "Send buffers are read after the post has returned."},
    {"receive_before_send", &Behaviour::receive_before_send, Sort::borne,
     "A SEND's completion waits briefly for the QP's next receive completion."},
    {"overtake_fetches", &Behaviour::overtake_fetches, Sort::borne,
     "Work with no fence overtakes the READs and atomics before it."},
    {"relaxed_ordering", &Behaviour::relaxed_ordering, Sort::borne,
     "WRITEs to a region with IBV_ACCESS_RELAXED_ORDERING, and their bytes, land out of order."},
    {"bytes_out_of_order", &Behaviour::bytes_out_of_order, Sort::custom,
     "The end of a SEND or a WRITE lands before the rest of it."},
    {"early_completion", &Behaviour::early_completion, Sort::custom,
     "An RC WRITE of up to 256 packets completes 1 ms before its bytes are in the target's "
     "memory."},
    {"refuse_file_mappings", &Behaviour::refuse_file_mappings, Sort::borne,
     "Registering a shared mapping of a disk file for writing gives EFAULT."},
    {"refuse_large_path_mtu", &Behaviour::refuse_large_path_mtu, Sort::borne,
     "A path_mtu above the port's active MTU gives EINVAL."},
    {"refuse_unknown_rates", &Behaviour::refuse_unknown_rates, Sort::borne,
     "A QP's static_rate that is no IBV_RATE_ value gives EINVAL."},
    {"refuse_uc_on_srq", &Behaviour::refuse_uc_on_srq, Sort::borne,
     "Making a UC QP on an SRQ gives EINVAL."},
    {"pin_pages", &Behaviour::pin_pages, Sort::borne,
     "A region keeps its pages when the program unmaps, discards or replaces them."},
    {"poison_undefined", &Behaviour::poison_undefined, Sort::borne,
     "Undefined fields of a successful completion, and the room for an absent GRH, hold poison."},
    {"poison_receives", &Behaviour::poison_receives, Sort::custom,
     "A receive's buffer is filled with poison as it is posted."},
    {"reuse_qp_numbers", &Behaviour::reuse_qp_numbers, Sort::borne,
     "The number of a destroyed QP goes to the next one made."},
    {"reuse_keys", &Behaviour::reuse_keys, Sort::borne,
     "The key of a deregistered region goes to the next region of other memory."},
    {"short_polls", &Behaviour::short_polls, Sort::borne,
     "Some polls give one completion, though more are ready."},
    {"busy_polls", &Behaviour::busy_polls, Sort::borne,
     "Some calls of ibv_start_poll give EBUSY, on a CQ with wall-clock stamps."},
    {"empty_events", &Behaviour::empty_events, Sort::borne,
     "A CQ raises an event for completions that have just been polled."},
});

// Under `chaos`, turns on about half of those that are borne. Each is drawn by its key, so a new
// row leaves a seed's other draws as they were.
FabricConfig with_drawn_freedoms(FabricConfig config);

}  // namespace sv::sim
