// Reporting what `run --check` finds.
#pragma once

#include "sim/log/notes.h"
#include "sim/process/process.h"

namespace sv::provider {

// The calling thread is inside the offending call. `qp` is an ordinal, or 0.
void report_here(sim::Process& process, sim::Check check, uint32_t qp, std::string_view text,
                 const std::array<sim::Related, 2>& related = {});
// The offending call was made at `site`.
void report_at(sim::Process& process, sim::Check check, uint32_t qp, sim::Frame site,
               std::string_view text, const std::array<sim::Related, 2>& related = {});

// A mistake that another thread could still put right is given this long; with no other thread it
// is certain at once.
sim::Duration benefit_of_doubt();

}  // namespace sv::provider
