#pragma once

#include <algorithm>

#include "sim/fabric/fabric.h"
#include "sim/log/notes.h"
#include "tools/report/report.h"

namespace sv::tools {

// A run on a fabric that may be older than it.
struct Origin {
  const sim::Fabric& fabric;
  sim::Time start;

  uint64_t elapsed(sim::Time time) const { return std::max(time - start, sim::Time{}).count(); }
  Who who(sim::Subject subject) const {
    return {subject.process, sim::program_name(fabric, subject.process), subject.qp};
  }
};

}  // namespace sv::tools
