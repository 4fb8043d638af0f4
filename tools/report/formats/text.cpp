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
constexpr size_t kProblemsShown = 20;
constexpr size_t kCallersShown = 3;
constexpr size_t kProcessesShown = 4;
constexpr size_t kThreadGroupsShown = 8;

std::string line(std::string_view margin, std::string_view text) {
  return concat(margin, printable(text), "\n");
}

std::string stack_text(std::string_view margin, std::span<const StackFrame> stack, size_t most,
                       std::string_view first_word = "at ") {
  std::string text;
  for (const StackFrame& frame : stack.first(std::min(stack.size(), most))) {
    text += line(margin, concat(text.empty() ? first_word : "by ", describe(frame)));
  }
  return text;
}

std::string number_of(const Who& who) {
  return concat(who.rank.empty() ? concat("process ", who.process) : concat("rank ", who.rank),
                who.host.empty() ? "" : " on ", who.host);
}

std::string threads_text(std::span<const ThreadGroup> groups) {
  std::string text;
  for (const ThreadGroup& group : groups.first(std::min(groups.size(), kThreadGroupsShown))) {
    const std::string which = group.count > 1        ? concat("each of ", group.count, " threads")
                              : group.thread.empty() ? "the main thread"
                                                     : concat("the thread \"", group.thread, "\"");
    text += line("    ", concat(describe(group.processes),
                                group.processes.size() == 1 ? concat(" (pid ", group.pid, ")") : "",
                                ": ", which, " ", group.activity));
    text += stack_text("      ", group.stack, kFramesShown);
  }
  if (groups.size() <= kThreadGroupsShown) return text;
  return text + line("    and ", counted(groups.size() - kThreadGroupsShown, "more stack") +
                                     "; --report has them all");
}

}  // namespace

std::string printable(std::string_view text) {
  std::string shown(text);
  std::ranges::replace_if(
      shown, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; }, '?');
  return shown;
}

std::string describe(const Who& who) {
  if (who.process == 0 && who.rank.empty() && !who.program.empty()) return who.program;
  return concat(who.program.empty() ? "" : who.program + ", ", number_of(who),
                who.qp == 0 ? "" : concat(", QP ", who.qp));
}

std::string describe(std::span<const Who> processes) {
  std::string text;
  const size_t shown = std::min(processes.size(), kProcessesShown);
  for (size_t index = 0; index < shown; ++index) {
    const Who& who = processes[index];
    const bool is_alike = index != 0 && who.process != 0 && who.program == processes[0].program;
    text += concat(index == 0                      ? ""
                   : index + 1 == processes.size() ? " and "
                                                   : ", ",
                   is_alike ? number_of(who) : describe(who));
  }
  return shown < processes.size() ? concat(text, " and ", processes.size() - shown, " more") : text;
}

std::string describe(const StackFrame& frame) {
  const std::string place = frame.line != 0 ? concat(frame.file, ":", frame.line)
                                            : concat(frame.module, "+", sim::Hex{frame.offset});
  return frame.function.empty() ? place : concat(frame.function, " (", place, ")");
}

std::string headline(const Remark& remark) {
  return remark.id.empty() ? remark.text : concat(remark.id, ": ", remark.text);
}

std::string headline(const Ending& ending) {
  const std::string name = concat(describe(ending.who), " (pid ", ending.pid, ") ");
  if (ending.how == "exited") return concat(name, "exited with status ", ending.status);
  if (ending.how == "running") return name + "was still running";
  if (!ending.has_crashed()) return name + "ended without calling exit";
  return concat(name, ending.status != 0 ? "crashed with " : "had an error found by ",
                ending.signal,
                ending.thread.empty() ? "" : concat(" in the thread \"", ending.thread, "\""));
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
                                 remark.went_on ? "; the program went on" : "",
                                 remark.count > 1 ? concat("; ", remark.count, " times") : ""));
  text += stack_text("    ", remark.stack, kFramesShown);
  for (const auto& [label, frame, callers] : remark.related) {
    text += line("    ", concat(label, label.ends_with(" at") ? " " : ": ", describe(frame)));
    text += stack_text("      ", callers, kCallersShown, "by ");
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
  std::stable_partition(refusals, chosen.end(),
                        [](const Remark* remark) { return !remark->went_on; });
  chosen.resize(std::min(chosen.size(), kExplanationsShown));
  std::ranges::sort(chosen);

  std::string text;
  for (const Remark* remark : chosen) text += remark_text(*remark);
  if (chosen.size() == explanations.size()) return text;
  return text + line(kPrefix, counted(explanations.size() - chosen.size(), "more explanation") +
                                  "; -v or --report has them all");
}

std::string endings_text(std::span<const Ending> endings) {
  std::string text;
  std::map<std::string, std::vector<Who>> alike;
  const auto sort_of = [](const Ending& ending) {
    return concat(ending.who.program, ending.how, ending.status, ending.bug);
  };
  for (const Ending& ending : endings) alike[sort_of(ending)].push_back(ending.who);
  for (const Ending& ending : endings) {
    if (ending.suppressed ||
        !(ending.has_crashed() || ending.has_failed() || ending.how == "ended")) {
      continue;
    }
    const auto all = alike.extract(sort_of(ending));
    if (all.empty()) continue;
    text += line(kPrefix, headline(ending));
    if (ending.has_crashed()) {
      text += stack_text("    ", ending.stack, 2 * kFramesShown);
    } else if (!ending.stack.empty()) {
      text += line("    at ", describe(ending.place));
    }
    const std::span<const Who> others = std::span(all.mapped()).subspan(1);
    if (!others.empty()) text += line("    likewise ", describe(others));
  }
  return text;
}

std::string waits_text(const Report& report) {
  if (report.waits.empty()) return "";
  std::string text = line(kPrefix, report.hang.is_deadlock
                                       ? "every thread is asleep, and nothing is left to wake one:"
                                       : "when time was up:");
  text += threads_text(report.hang.threads);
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
    text += line("    ", concat(describe(Who{who.process, "", who.qp, who.rank}), ": ", rung.text));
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

std::string problems_text(const Report& report) {
  const std::span<const std::string> problems(report.problems);
  std::string text;
  for (const std::string& problem : problems.first(std::min(problems.size(), kProblemsShown))) {
    text += line(kPrefix, problem);
  }
  if (problems.size() <= kProblemsShown) return text;
  return text + line(kPrefix, concat("and ", problems.size() - kProblemsShown,
                                     " more like these; --report has them all"));
}

std::string evidence_text(const Report& report) {
  std::string text;
  for (const Remark& remark : report.findings) {
    if (!remark.suppressed) text += remark_text(remark);
  }
  return text + explanations_text(report.explanations) + endings_text(report.endings) +
         waits_text(report) + last_events_text(report);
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
