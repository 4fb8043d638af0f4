// `--check` on memory that is unmapped while it is registered. Hardware would go on using the
// pinned pages; a plain copy here would crash.
#pragma once

#include <optional>

#include "sim/memory/keys.h"

namespace sv::sim {

// Before a plain copy in this process. Reports the finding, and gives the reason for failing.
std::optional<Reason> find_unmapped(Fabric& fabric, ProcessId self, uint32_t qp,
                                    const iovec& buffer, Frame registered_at = {});

// After the kernel has refused a copy. It does nothing unless checks are on.
void report_unmapped(Fabric& fabric, ProcessId owner, uint32_t qp, const Reason& reason);

}  // namespace sv::sim
