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

// Leaves out what a shared fabric had seen before the reader was made, and what only other runs'
// processes have met.
class NoteReader {
 public:
  NoteReader(Origin origin, const ReportOptions& options, Symbols& symbols);

  // Those to be printed as they happen that no earlier call has given, in order of time.
  std::vector<Remark> take_urgent();

  // The command has ended.
  void end() { is_over_ = true; }

  std::vector<Remark> findings();
  // Reading debug information takes time, so a quiet run does without stacks.
  std::vector<Remark> explanations(bool with_stacks);
  uint64_t left_out() const;

  bool is_urgent(const Remark& remark) const;

 private:
  struct Table {
    sim::Notes (*read)(const sim::Fabric&);
    sim::NoteSet sim::LifeRecord::*made;
    std::map<uint32_t, uint64_t> earlier_counts;  // by sequence
    std::set<uint32_t> taken;
  };
  struct OwnNote : sim::ReadNote {
    const sim::LifeRecord* life;  // the first of this run to make it; null if the run has none
  };

  std::vector<OwnNote> of_this_run(Table& table) const;
  std::vector<Remark> remarks(Table& table, bool with_stacks);
  Remark to_remark(const OwnNote& note, bool with_stack);
  void add_check(Remark& remark, sim::Check check) const;

  Origin origin_;
  const ReportOptions& options_;
  Symbols& symbols_;
  bool is_over_ = false;
  Table findings_{sim::read_findings, &sim::LifeRecord::findings};
  Table explanations_{sim::read_explanations, &sim::LifeRecord::explanations};
};

}  // namespace sv::tools
