// Makes sure of a bug: repeats it, shrinks its trace, and measures how often it comes back.
#pragma once

#include <functional>

#include "tools/explore/bug.h"

namespace sv::tools {

class Examination {
 public:
  // Runs a trial alone, for at most this many time-outs. None if the search's time ran out first.
  using Runner = std::function<std::optional<TrialResult>(const Trial&, int timeouts)>;

  Examination(Bug& bug, const Trial& plain, const Tolerance& tolerance, Runner run)
      : bug_(bug), plain_(plain), tolerance_(tolerance), run_(std::move(run)) {}

  bool repeats();
  void simplify();
  // If the bug is as frequent with nothing injected, it is put down to that.
  void measure();

 private:
  bool shows(const Trial& trial, int timeouts = 1);

  Bug& bug_;
  const Trial& plain_;
  const Tolerance& tolerance_;
  const Runner run_;
};

}  // namespace sv::tools
