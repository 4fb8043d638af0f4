#pragma once

#include <deque>
#include <set>
#include <string>

namespace sv::tools {

// Whether a short write would be taken, or refused, at once.
bool is_writable(int descriptor, int patience_ms = 0);

// Writes to our standard output and error in order, and never waits for their readers. The
// descriptors are shared with others, so they cannot be made non-blocking.
class Outlet {
 public:
  void put(int destination, std::string text);
  void flush();

  bool is_backed_up() const { return !backlog_.empty(); }
  int awaited() const { return is_backed_up() ? backlog_.front().first : -1; }
  bool is_broken(int destination) const { return broken_.contains(destination); }

  // Puts /dev/null in place of a stream whose reader takes nothing for a second, so that nothing
  // that we print later can keep us from ending.
  void abandon_stalled();

 private:
  std::deque<std::pair<int, std::string>> backlog_;
  std::set<int> broken_;
};

}  // namespace sv::tools
