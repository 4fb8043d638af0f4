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
    {"refuse_file_mappings", &Behaviour::refuse_file_mappings, Sort::borne,
     "Registering a shared mapping of a disk file for writing gives EFAULT."},
});

// Under `chaos`, turns on about half of those that are borne. Each is drawn by its key, so a new
// row leaves a seed's other draws as they were.
FabricConfig with_drawn_freedoms(FabricConfig config);

}  // namespace sv::sim
