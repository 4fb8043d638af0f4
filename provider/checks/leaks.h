// Objects that are left when their device is closed, or when the program exits.
#pragma once

#include <functional>
#include <vector>

#include "sim/process/process.h"

namespace sv::provider {

// What is kept of an object under `--check`, in case it is left.
struct Provenance {
  sim::Frame made_at;
  sim::Frame refused_at;  // the last destroy that failed
  int refusal = 0;
};

struct Leak {
  std::string_view kind;
  Provenance provenance;
};

// Reports when it is destroyed, or at exit if that comes first.
class LeakWatch {
 public:
  // Gives each object that is left, the oldest first.
  using Census = std::function<std::vector<Leak>()>;

  LeakWatch(sim::Process& process, Census census);
  LeakWatch(const LeakWatch&) = delete;
  LeakWatch& operator=(const LeakWatch&) = delete;
  ~LeakWatch();

  void report(std::string_view when) const;

 private:
  sim::Process& process_;
  const Census census_;
};

}  // namespace sv::provider
