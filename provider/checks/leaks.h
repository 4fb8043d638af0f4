// Objects that are left when their device is closed, or when the program exits.
#pragma once

#include <functional>
#include <vector>

#include "sim/process/process.h"

namespace sv::provider {

// Reports when it is destroyed, or at exit if that comes first.
class LeakWatch {
 public:
  // Gives the kind of each object that is left.
  using Census = std::function<std::vector<std::string_view>()>;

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
