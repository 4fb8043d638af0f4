#pragma once

#include <csignal>
#include <optional>

#include "sim/os/system.h"

namespace sv::tools {

// While it lives, the signals that would end us are read from a descriptor instead.
class Signals {
 public:
  struct Arrival {
    int number;
    bool is_from_terminal;  // then the command has had it too
  };

  Signals();
  Signals(const Signals&) = delete;
  Signals& operator=(const Signals&) = delete;
  ~Signals();

  int descriptor() const { return descriptor_.get(); }
  std::optional<Arrival> next();

  // Gives a forked child the mask and the dispositions that we started with.
  void restore() const;

  // After Ctrl-C has ended the command, makes the destructor end us the same way: a shell's loop
  // stops only then.
  void imitate(int status);

 private:
  sigset_t mask_before_;
  struct sigaction child_action_before_;
  sim::os::Descriptor descriptor_;
  bool was_interrupted_ = false;
  bool ends_by_interrupt_ = false;
};

}  // namespace sv::tools
