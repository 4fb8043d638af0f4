// What one program or library says of its own addresses, read with libdw.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "tools/report/report.h"

struct Dwfl;
struct Dwfl_Module;

namespace sv::tools {

class DebugInfo {
 public:
  // A file that cannot be read has nothing to say.
  explicit DebugInfo(const std::string& path);

  // The function at an address, after each that is inlined there. There is always one frame, with
  // no name if no symbol covers the address.
  const CallStack& frames_at(uint64_t address, bool is_return_address);

  std::string build_id() const;

 private:
  std::string shown_path_;
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_;
  Dwfl_Module* module_ = nullptr;
  std::map<std::pair<uint64_t, bool>, CallStack> known_;
};

}  // namespace sv::tools
