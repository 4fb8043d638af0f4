// One run of the command under one trace, and what came of it.
#pragma once

#include <algorithm>
#include <array>
#include <string>

#include "tools/report/report.h"
#include "tools/trace/trace.h"

namespace sv::tools {

enum class TrialKind : uint8_t {
  schedule,
  hold,
  delay,
  order,
  loss,
  signal,
  limit,
  profile,
  gid,
  custom,
  wr,
  call,
  cm,
  recv,
  device,
  peer,
  infallible,
};

struct TrialKindInfo {
  std::string_view name;
  bool is_legal;
  std::string_view assumption;  // completes "The program assumes that ..."
};

inline constexpr auto kTrialKinds = std::to_array<TrialKindInfo>({
    {"schedule", true, "the device does its work at once, and in order"},
    {"hold", true, "a completion can be polled as soon as its work is done"},
    {"delay", true, "this step is over before anything else happens"},
    {"order", true, "no other thread acts at this point"},
    {"loss", true, "no packet is ever sent twice"},
    {"signal", true, "a wait is never interrupted"},
    {"limit", true, "every device can do as much as the usual one"},
    {"profile", true, "all devices are alike"},
    {"gid", true, "all GID tables are alike"},
    {"custom", true, "adapters keep a custom"},
    {"wr", false, "this WR cannot fail in this way, or handles that wrongly"},
    {"call", false, "this call cannot fail, or handles that wrongly"},
    {"cm", false, "this step of a connection cannot fail, or handles that wrongly"},
    {"recv", false, "this receive cannot fail, or handles that wrongly"},
    {"device", false, "the device and its link stay as they are"},
    {"peer", false, "its peers keep running"},
    {"infallible", false, "this call cannot fail, or handles that wrongly"},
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
  SiteAccount site;       // that it aims at, if any
  sim::Duration stall{};  // that it adds to the command's time
  std::string parent;     // the key of the trial whose faults come before its own

  size_t own_rules() const { return trace.rules.size() - first_rule; }
};

struct TrialResult {
  Report report;
  std::string output;  // the end of what the command and the run printed
};

// 0 if the command made no such demand.
inline uint64_t peak_of(const Report& report, std::string_view demand) {
  const auto found = std::ranges::find(report.demands, demand, &DemandAccount::name);
  return found != report.demands.end() ? found->peak : 0;
}

}  // namespace sv::tools
