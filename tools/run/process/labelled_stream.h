#pragma once

#include <string>

#include "sim/os/system.h"
#include "tools/run/process/outlet.h"

namespace sv::tools {

// A pipe whose lines are copied to one of our descriptors, each behind a label.
class LabelledStream {
 public:
  LabelledStream(const std::string& label, int destination, Outlet& outlet);

  // The writer's end. Drop it once the child has its copy.
  sim::os::Descriptor take_input() { return std::move(input_); }

  // Negative once the pipe has ended, and while the outlet is backed up.
  int awaited() const { return outlet_.is_backed_up() ? -1 : source_.get(); }
  void copy_available();
  void finish();

 private:
  void copy();
  void emit(size_t length);

  std::string prefix_;
  int destination_;
  Outlet& outlet_;
  sim::os::Descriptor source_;
  sim::os::Descriptor input_;
  std::string pending_;
};

}  // namespace sv::tools
