// Explanations and findings. The device writes them into the fabric; `run` prints them.
#pragma once

#include <string>
#include <vector>

#include "sim/fabric/fabric.h"
#include "sim/log/checks.h"

namespace sv::sim {

struct NoteAbout {
  NoteKind kind = NoteKind::failure;
  ProcessId owner;
  uint32_t qp = 0;  // its ordinal
  bool injected = false;
  bool with_stack = false;  // the calling thread is inside the program's offending call
  Check check{};
  Frame site;  // stands in for the stack, when the offending call has long returned
  std::array<Related, 2> related{};
};

// Notes that differ only in their numbers are repeats, and are folded.
void note(Fabric& fabric, const NoteAbout& about, std::string_view text);

// A loss that is nobody's in particular: each process gets it.
void note_for_all(Fabric& fabric, std::string_view text);

struct ReadNote : Note {
  size_t entry;       // as a NoteSet has it
  uint32_t sequence;  // from 1, within its table
  uint64_t count;
  Time latest;
};

struct Notes {
  std::vector<ReadNote> notes;  // in order of first occurrence
  uint64_t left_out;            // those that found the table full
};

Notes read_explanations(const Fabric& fabric);
Notes read_findings(const Fabric& fabric);

}  // namespace sv::sim
