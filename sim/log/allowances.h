#pragma once

#include "sim/log/notes.h"
#include "sim/os/text.h"

namespace sv::sim {

// Under --check, says that an allowance has changed what became of a program. `race` says what the
// program did. With `in_call`, the calling thread is inside the call that did it.
inline void note_rescue(Fabric& fabric, ProcessId owner, uint32_t qp, Allowance allowance,
                        std::string_view race, bool in_call = false) {
  if (!fabric.records(Recording::checks)) return;
  note(fabric,
       {.kind = NoteKind::finding,
        .owner = owner,
        .qp = qp,
        .with_stack = in_call,
        .check = Check::race_hidden},
       concat(race, "; the allowance ", kAllowances[static_cast<size_t>(allowance)].key,
              " let it pass"));
}

}  // namespace sv::sim
