// Turns the device's explanations and findings into remarks.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "sim/log/notes.h"
#include "tools/report/collect/origin.h"
#include "tools/report/collect/symbols.h"
#include "tools/report/options.h"
#include "tools/report/report.h"

namespace sv::tools {

// Leaves out what a shared fabric had seen before the reader was made.
class NoteReader {
 public:
  NoteReader(Origin origin, const ReportOptions& options, Symbols& symbols);

  // Those to be printed as they happen that no earlier call has given, in order of time.
  std::vector<Remark> take_urgent();

  // Stacks cost a process each, so a quiet run does without them.
  std::vector<Remark> findings(bool with_stacks);
  std::vector<Remark> explanations(bool with_stacks);
  uint64_t left_out() const;

  bool is_urgent(const Remark& remark) const;

 private:
  struct Table {
    sim::Notes (*read)(const sim::Fabric&);
    std::map<uint32_t, uint64_t> earlier_counts;  // by sequence
    std::set<uint32_t> taken;
  };

  std::vector<sim::ReadNote> of_this_run(Table& table) const;
  std::vector<Remark> remarks(Table& table, bool with_stacks);
  Remark to_remark(const sim::ReadNote& note, bool with_stack);

  Origin origin_;
  const ReportOptions& options_;
  Symbols& symbols_;
  Table findings_{sim::read_findings};
  Table explanations_{sim::read_explanations};
};

}  // namespace sv::tools
