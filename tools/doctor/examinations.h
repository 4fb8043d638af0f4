// What `shadowverbs doctor` looks at.
#pragma once

#include <cstdint>
#include <string>

namespace sv::tools {

struct Diagnosis {
  enum class Level : uint8_t { ok, warning, problem };

  Level level;
  std::string found;
  std::string remedy;
};

// Each may also throw, with a message that says what to do.
Diagnosis examine_libibverbs();
Diagnosis examine_librdmacm();
Diagnosis examine_shared_memory();
Diagnosis examine_peer_memory();
Diagnosis examine_wire(const std::string& interface);
Diagnosis examine_program(const std::string& name);

// Lists and opens the devices that this process sees.
Diagnosis examine_devices();

}  // namespace sv::tools
