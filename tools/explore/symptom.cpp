#include "tools/explore/symptom.h"

#include <algorithm>
#include <csignal>
#include <functional>
#include <set>
#include <sstream>

#include "sim/os/text.h"
#include "tools/cli/error.h"
#include "tools/report/formats/text.h"
#include "tools/report/places.h"

namespace sv::tools {
namespace {

using sim::concat;

// Counts, addresses and PIDs differ between two sightings of one bug.
std::string without_numbers(std::string_view text) {
  std::string rest;
  bool in_number = false;
  for (const unsigned char character : text) {
    in_number = std::isdigit(character) != 0 || (in_number && std::isalpha(character) != 0);
    if (!in_number) rest += static_cast<char>(character);
  }
  return rest;
}

std::string at_place(const StackFrame& place) {
  return place.module.empty() ? "" : " in " + describe(place);
}

// Each that the first run had too is struck out once.
std::vector<Ending> unusual_endings(const Report& report, const Report& usual) {
  const auto sort_of = [](const Ending& ending) {
    return concat(ending.who.program, ending.how, ending.status, ending.bug);
  };
  std::multiset<std::string> expected;
  for (const Ending& ending : usual.endings) expected.insert(sort_of(ending));
  std::vector<Ending> endings = report.endings;
  std::erase_if(endings,
                [&](const Ending& ending) { return !expected.extract(sort_of(ending)).empty(); });
  return endings;
}

class Diagnosis {
 public:
  Diagnosis(const Trial& trial, const TrialResult& result, const Tolerance& tolerance)
      : trial_(trial),
        result_(result),
        report_(result.report),
        tolerance_(tolerance),
        endings_(unusual_endings(report_, tolerance.usual)) {}

  // Each step looks only if those before it have found nothing new.
  std::vector<Symptom> take() {
    for (const auto step :
         {&Diagnosis::add_findings, &Diagnosis::add_crash, &Diagnosis::add_sanitizer_report,
          &Diagnosis::add_hang, &Diagnosis::add_bad_status}) {
      (this->*step)();
      if (!std::ranges::all_of(symptoms_, &Symptom::is_accepted)) break;
    }
    return std::move(symptoms_);
  }

 private:
  void add(Symptom symptom) {
    if (std::ranges::count(symptoms_, symptom.id, &Symptom::id) != 0) return;
    symptom.is_accepted |= tolerance_.suppressions.accepts(symptom.kind, symptom.id, symptom.stack);
    symptoms_.push_back(std::move(symptom));
  }

  // Then its crashes are what the tests expect.
  bool is_first_and_passed() const {
    return tolerance_.usual.verdict.empty() &&
           (report_.verdict == "passed" || report_.verdict == "check-failed");
  }

  bool is_killed() const {
    return std::ranges::count(trial_.trace.rules, sim::Action::kill, &sim::Rule::action) != 0;
  }

  // Then the others may lose their connections to it, or wait for it in vain.
  bool has_peer_given_up() const {
    const bool was_accepted = std::ranges::count(symptoms_, "crash", &Symptom::kind) != 0;
    return was_accepted || is_killed() || std::ranges::any_of(endings_, &Ending::has_failed);
  }

  void add_findings() {
    const bool is_rnr_forced =
        std::ranges::count(trial_.trace.rules, IBV_WC_RNR_RETRY_EXC_ERR, &sim::Rule::status) != 0;
    for (const Remark& finding : report_.findings) {
      // A program whose receives are always posted in time needs no retries.
      if (is_rnr_forced && finding.id == "rnr-without-retries") continue;
      // A queue that drains only under some timing is leaking, where otherwise it may be by design.
      const bool is_leak =
          finding.id == "receives-dwindle" && trial_.is_legal &&
          !tolerance_.usual.verdict.empty() &&
          std::ranges::count(tolerance_.usual.findings, finding.id, &Remark::id) == 0;
      if ((finding.kind != "finding" && !is_leak) ||
          std::ranges::count(tolerance_.usual.findings, finding.bug, &Remark::bug) != 0) {
        continue;
      }
      const StackFrame place = place_in(finding.stack);
      add({finding.id, finding.bug, "finding " + finding.id + at_place(place), place, finding.stack,
           finding.suppressed});
    }
  }

  void add_crash() {
    if (is_first_and_passed()) return;
    // The peer may close its socket well before it exits.
    const bool has_peer_ended = std::ranges::any_of(report_.endings, [](const Ending& ending) {
      return ending.how == "exited" || ending.how == "ended";
    });
    std::vector<Ending> crashes = endings_;
    const auto is_sigpipe = [](const Ending& crash) { return crash.signal == "SIGPIPE"; };
    std::stable_partition(crashes.begin(), crashes.end(), std::not_fn(is_sigpipe));
    for (const Ending& crash : crashes) {
      if (!crash.has_crashed()) continue;
      if (is_sigpipe(crash) && (has_peer_given_up() || (has_peer_ended && !trial_.is_legal)))
        continue;
      const StackFrame& place = crash.place;
      const bool is_the_command = report_.endings.size() == 1 && report_.status == crash.status;
      add({"crash", crash.bug,
           concat(is_the_command ? "the command" : crash.who.program, " crashed (", crash.signal,
                  ")", at_place(place)),
           place, crash.stack, crash.deliberate && tolerance_.accepts_aborts && !trial_.is_legal});
      if (!symptoms_.empty() && !symptoms_.back().is_accepted) return;
    }
  }

  // A sanitizer ends a program with an exit status, which would pass for a clean error exit. But a
  // program that gives up need not free its memory or join its threads.
  void add_sanitizer_report() {
    if (is_first_and_passed() || std::ranges::any_of(report_.endings, &Ending::has_crashed)) return;
    std::istringstream lines(result_.output);
    std::string found;
    for (std::string line; std::getline(lines, line);) {
      const size_t start =
          std::min({line.find("SUMMARY: ThreadSanitizer"), line.find("SUMMARY: AddressSanitizer"),
                    line.find("ERROR: AddressSanitizer")});
      if (start == std::string::npos || line.find("thread leak") != std::string::npos ||
          line.find(" leaked in ") != std::string::npos) {
        continue;
      }
      found = line.substr(line.find(' ', start) + 1);
      if (line[start] == 'S') break;
    }
    if (found.empty()) return;
    // As "TOOL: KIND FOLDER/FILE:LINE in FUNCTION".
    const size_t function = found.rfind(" in ");
    const StackFrame place{.function =
                               function == std::string::npos ? "" : found.substr(function + 4)};
    add({"crash",
         bug_id("crash", {},
                without_numbers(found.substr(0, found.find_first_of("/("))) + place.function),
         "a sanitizer stopped the command: " + found,
         {},
         {place}});
  }

  void add_hang() {
    const Hang& hang = report_.hang;
    if (report_.verdict != "timed-out" || (hang.may_await_peer && has_peer_given_up())) return;
    const CallStack stack = hang.threads.empty() ? CallStack() : hang.threads[0].stack;
    add({"hang", hang.bug.empty() ? bug_id("hang", {}) : hang.bug,
         "the command hung" + at_place(place_in(stack)), place_in(stack), stack});
  }

  // For a failure with no stack. The device's own word is steadier than the output, in which
  // several processes race for the last line.
  std::string cause() const {
    std::set<std::string> deeds;
    for (const Remark& remark : report_.explanations) {
      if (remark.kind == "refusal" && !remark.went_on &&
          std::ranges::count(tolerance_.usual.explanations, remark.text, &Remark::text) == 0)
        deeds.insert(remark.text.substr(0, remark.text.find(':')));
    }
    if (!deeds.empty()) return *deeds.begin();
    const std::vector<std::string> words = last_words(result_, 1);
    return words.empty() ? "" : words[0];
  }

  void add_bad_status() {
    if (report_.verdict == "passed" || report_.verdict == "check-failed" || !symptoms_.empty())
      return;
    const std::string ending = concat(report_.status, without_numbers(cause()));
    // A shell passes on the status of a crash, and a launcher kills what is left after an error.
    const bool is_explained =
        std::ranges::count(report_.endings, report_.status, &Ending::status) != 0 ||
        (has_peer_given_up() && (report_.status == kExitSignalBase + SIGKILL ||
                                 report_.status == kExitSignalBase + SIGPIPE));
    if (report_.verdict == "crashed" && !is_explained) {
      add({"crash", bug_id("crash", {}, ending), "the command " + verdict_of(report_)});
    } else if (trial_.is_legal) {
      const auto first = std::ranges::find_if(endings_, &Ending::has_failed);
      const Ending failed = first != endings_.end() ? *first : Ending{};
      const StackFrame& place = failed.place;
      add({"failure", failed.bug.empty() ? bug_id("failure", {}, ending) : failed.bug,
           concat(report_.verdict == "timed-out" ? failed.who.program + " failed"
                                                 : "the command " + verdict_of(report_),
                  at_place(place)),
           place, failed.stack});
    }
  }

  const Trial& trial_;
  const TrialResult& result_;
  const Report& report_;
  const Tolerance& tolerance_;
  const std::vector<Ending> endings_;
  std::vector<Symptom> symptoms_;
};

}  // namespace

std::vector<Symptom> symptoms_of(const Trial& trial, const TrialResult& result,
                                 const Tolerance& tolerance) {
  return Diagnosis(trial, result, tolerance).take();
}

bool was_reached(const Trial& trial, const TrialResult& result) {
  const std::vector<RuleAccount>& rules = result.report.rules;
  return rules.size() <= trial.first_rule || rules.back().fired != 0;
}

std::vector<std::string> last_words(const TrialResult& result, size_t most) {
  std::vector<std::string> lines;
  std::istringstream output(result.output);
  bool is_ours = false;
  for (std::string line; std::getline(output, line);) {
    is_ours = line.starts_with("shadowverbs: ") || (is_ours && line.starts_with("    "));
    if (!is_ours && !line.empty()) lines.push_back(line);
  }
  lines.erase(lines.begin(), lines.end() - static_cast<ptrdiff_t>(std::min(most, lines.size())));
  return lines;
}

}  // namespace sv::tools
