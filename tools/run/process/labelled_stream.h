#pragma once

#include <string>

#include "sim/os/system.h"

namespace sv::tools {

// A pipe whose lines are copied to one of our descriptors, each behind a label.
class LabelledStream {
 public:
  LabelledStream(const std::string& label, int destination);

  // The writer's end. Drop it once the child has its copy.
  sim::os::Descriptor take_input() { return std::move(input_); }

  int descriptor() const { return source_.get(); }  // negative once the pipe has ended
  void copy_available();
  void finish();

 private:
  void emit(size_t length);

  std::string prefix_;
  int destination_;
  sim::os::Descriptor source_;
  sim::os::Descriptor input_;
  std::string pending_;
};

}  // namespace sv::tools
