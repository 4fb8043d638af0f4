// A file in memory that takes a scenario to its process, and the verdict back. The scenario's own
// path may be a pipe, which can be read only once.
#pragma once

#include <optional>

#include "sim/os/system.h"
#include "tools/replay/outcome.h"
#include "tools/run/fabrics/environment.h"

namespace sv::tools::replay {

class Exchange {
 public:
  static Exchange offer(const std::string& scenario);
  // With this in its environment, a child finds the file by inherit().
  Setting setting() const;
  std::optional<Outcome> answer() const;

  static std::optional<Exchange> inherit();
  std::string text() const;
  void give_answer(const Outcome& outcome) const;

 private:
  explicit Exchange(int file) : file_(file) {}
  void put(const std::string& text) const;

  sim::os::Descriptor file_;
};

}  // namespace sv::tools::replay
