#include "tools/report/formats/text.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "sim/os/text.h"
#include "tools/cli/error.h"

namespace sv::tools {
namespace {

using sim::concat;

constexpr std::string_view kPrefix = "shadowverbs: ";
constexpr size_t kFramesShown = 8;
constexpr size_t kExplanationsShown = 5;
constexpr size_t kLastEventsShown = 6;

std::string line(std::string_view margin, std::string_view text) {
  return concat(margin, printable(text), "\n");
}

}  // namespace

std::string printable(std::string_view text) {
  std::string shown(text);
  std::ranges::replace_if(
      shown, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; }, '?');
  return shown;
}

std::string describe(const Who& who) {
  return concat(who.program.empty() ? "" : who.program + ", ", "process ", who.process,
                who.qp == 0 ? "" : concat(", QP ", who.qp));
}

std::string describe(const StackFrame& frame) {
  const std::string place = frame.line != 0 ? concat(frame.file, ":", frame.line)
                                            : concat(frame.module, "+", sim::Hex{frame.offset});
  return frame.function.empty() ? place : concat(frame.function, " (", place, ")");
}

std::string headline(const Remark& remark) {
  return remark.id.empty() ? remark.text : concat(remark.id, ": ", remark.text);
}

std::string verdict_of(const Report& report) {
  if (report.verdict == "crashed") {
    const int signal = static_cast<int>(report.status) - kExitSignalBase;
    return concat("crashed (", strsignal(signal), ")");
  }
  if (report.verdict == "failed") return concat("failed with exit status ", report.status);
  if (report.verdict == "timed-out") return "timed out";
  return report.verdict == "check-failed" ? "passed, but a check did not" : report.verdict;
}

std::string remark_text(const Remark& remark) {
  std::string text =
      line(kPrefix, concat(remark.id.empty() ? "" : remark.kind + " ", headline(remark)));
  text += line("    in ", concat(describe(remark.who), remark.injected ? "; injected" : "",
                                 remark.count > 1 ? concat("; ", remark.count, " times") : ""));
  const size_t shown = std::min(remark.stack.size(), kFramesShown);
  for (size_t index = 0; index < shown; ++index) {
    text += line(index == 0 ? "    at " : "    by ", describe(remark.stack[index]));
  }
  for (const auto& [label, frame] : remark.related) {
    text += line("    ", concat(label, label.ends_with(" at") ? " " : ": ", describe(frame)));
  }
  if (!remark.fix.empty()) text += line("    fix: ", remark.fix);
  return text;
}

std::string explanations_text(std::span<const Remark> explanations) {
  // Libraries probe for features by being refused, so failures have the first claim to the room.
  std::vector<const Remark*> chosen;
  for (const Remark& remark : explanations) chosen.push_back(&remark);
  const auto refusals = std::stable_partition(
      chosen.begin(), chosen.end(),
      [](const Remark* remark) { return remark->kind != "refusal" || remark->injected; });
  std::reverse(refusals, chosen.end());
  chosen.resize(std::min(chosen.size(), kExplanationsShown));
  std::ranges::sort(chosen);

  std::string text;
  for (const Remark* remark : chosen) text += remark_text(*remark);
  if (chosen.size() == explanations.size()) return text;
  return text + line(kPrefix, counted(explanations.size() - chosen.size(), "more explanation") +
                                  "; -v or --report has them all");
}

std::string waits_text(const Report& report) {
  if (report.waits.empty()) return "";
  std::string text = line(kPrefix, "when time was up:");
  for (const std::string& wait : report.waits) text += line("    ", wait);
  return text;
}

std::string last_events_text(const Report& report) {
  // After a clean exit the last events are only its clearing up.
  if (report.ladders.empty() || (report.verdict != "crashed" && report.verdict != "timed-out")) {
    return "";
  }
  const Ladder& ending = report.ladders.back();
  const std::span<const Rung> rungs(ending.rungs);
  std::string text = line(kPrefix, "the last events:");
  bool polled_a_failure = false;
  for (const Rung& rung : rungs.last(std::min(rungs.size(), kLastEventsShown))) {
    if (rung.side >= ending.sides.size()) continue;
    const Who& who = ending.sides[rung.side];
    text += line("    ", concat(describe(Who{who.process, "", who.qp}), ": ", rung.text));
    polled_a_failure |= rung.kind == "completion" && rung.failed;
  }
  if (polled_a_failure && report.verdict == "crashed") {
    text += line("    ",
                 "A failed completion has no valid opcode, byte_len or wc_flags, and a "
                 "flush follows it for every WR outstanding.");
  }
  return text;
}

std::string tally_text(const Report& report) {
  std::map<std::string, uint64_t> counts;
  uint64_t suppressed = 0;
  for (const Remark& remark : report.findings) {
    if (remark.suppressed) ++suppressed;
    if (remark.fails_run()) counts[remark.id] += remark.count;
  }
  std::string found;
  for (const auto& [id, count] : counts) {
    found += concat(found.empty() ? "" : ", ", id, count > 1 ? concat(" (", count, " times)") : "");
  }
  if (found.empty()) return "";
  return line(kPrefix, concat("--check found ", found,
                              suppressed == 0 ? "" : concat("; ", suppressed, " more suppressed")));
}

std::string evidence_text(const Report& report) {
  std::string text;
  for (const Remark& remark : report.findings) {
    if (!remark.suppressed) text += remark_text(remark);
  }
  return text + explanations_text(report.explanations) + waits_text(report) +
         last_events_text(report);
}

std::string indent(std::string_view text, std::string_view margin) {
  std::string indented;
  for (const char character : text) {
    if (indented.empty() || indented.back() == '\n') indented += margin;
    indented += character;
  }
  return indented;
}

}  // namespace sv::tools
