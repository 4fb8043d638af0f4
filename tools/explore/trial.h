// One run of the command under one trace, and what came of it.
#pragma once

#include <array>
#include <string>

#include "tools/report/report.h"
#include "tools/trace/trace.h"

namespace sv::tools {

enum class TrialKind : uint8_t { schedule, hold, delay, wr, call, cm, recv, device, infallible };

struct TrialKindInfo {
  std::string_view name;
  bool is_legal;
};

inline constexpr auto kTrialKinds = std::to_array<TrialKindInfo>({
    {"schedule", true},
    {"hold", true},
    {"delay", true},
    {"wr", false},
    {"call", false},
    {"cm", false},
    {"recv", false},
    {"device", false},
    {"infallible", false},
});

inline const TrialKindInfo& info(TrialKind kind) { return kTrialKinds[static_cast<size_t>(kind)]; }

struct Trial {
  std::string name;
  // An adapter may do this on a good day, so the command must pass. Otherwise it is a fault, and
  // the command may also exit with an error.
  bool is_legal;
  Trace trace;
  // The rules from here on are the trial's own; the user gave those before.
  size_t first_rule = 0;

  TrialKind kind{};
  // The same in every search of one build, in whatever order and however often it passed its sites.
  std::string key;
  SiteAccount site;  // that it aims at, if any
};

struct TrialResult {
  Report report;
  std::string output;  // the end of what the command and the run printed
};

}  // namespace sv::tools
