#pragma once

#include "sim/config/freedoms.h"
#include "sim/log/notes.h"
#include "sim/os/text.h"

namespace sv::sim {

// Says that the device has taken a freedom, in case the run fails. `what` says what it did.
inline void note_freedom(Fabric& fabric, ProcessId owner, uint32_t qp, bool Behaviour::*freedom,
                         std::string_view what, Frame site = {}) {
  const Freedom& row = *std::ranges::find(kFreedoms, freedom, &Freedom::is_taken);
  note(fabric, {.kind = NoteKind::freedom, .owner = owner, .qp = qp, .site = site},
       concat(what,
              row.sort == Sort::custom ? "; that breaks a custom on which much software relies ("
                                       : "; an adapter may do that (",
              row.key, ")"));
}

}  // namespace sv::sim
