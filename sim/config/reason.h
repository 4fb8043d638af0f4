// Why something failed, for the program's author.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "sim/config/fixed_text.h"

namespace sv::sim {

// A return address: an index into the fabric's table of modules, and an offset from its base.
struct Frame {
  uint64_t module : 12 = 0;  // from 1; 0 is no frame
  uint64_t offset : 40 = 0;
  uint64_t stack : 12 = 0;  // from 1: the fabric's table of stacks has its callers

  explicit operator bool() const { return module != 0; }
  uint64_t bits() const { return uint64_t{module} << 48 | offset; }
};

// Another place that bears on a note, such as where a region was registered.
struct Related {
  FixedText<39> label;
  Frame frame;
};

struct Reason {
  std::string text;
  std::array<Related, 2> related{};
  bool injected = false;
};

}  // namespace sv::sim
