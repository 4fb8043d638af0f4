#include "tools/explore/symptom.h"

#include <algorithm>
#include <sstream>

#include "sim/os/text.h"
#include "tools/report/formats/text.h"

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

Symptom of_finding(const Remark& finding) {
  std::string fingerprint = finding.id + finding.who.program;
  if (!finding.stack.empty()) fingerprint += concat(finding.stack.front().offset);
  return {finding.id, "finding " + finding.id, fingerprint, true};
}

// A sanitizer ends a program with an exit status, which would pass for a clean error exit.
bool met_a_sanitizer(const TrialResult& result) {
  return result.output.find("ERROR: AddressSanitizer") != std::string::npos ||
         result.output.find("SUMMARY: AddressSanitizer: heap-") != std::string::npos ||
         result.output.find("SUMMARY: ThreadSanitizer") != std::string::npos;
}

}  // namespace

std::vector<Symptom> symptoms_of(const Trial& trial, const TrialResult& result) {
  const Report& report = result.report;
  std::vector<Symptom> symptoms;
  for (const Remark& finding : report.findings) {
    if (finding.fails_run()) symptoms.push_back(of_finding(finding));
  }

  const std::vector<std::string> words = last_words(result, 1);
  const std::string ending = concat(report.status, words.empty() ? "" : without_numbers(words[0]));
  if (report.verdict == "timed-out") {
    symptoms.push_back({"hang", "the command hung", "hang"});
  } else if (report.verdict == "crashed") {
    symptoms.push_back({"crash", "the command " + verdict_of(report), "crash" + ending});
  } else if (report.verdict == "failed" && met_a_sanitizer(result)) {
    symptoms.push_back({"crash", "a sanitizer stopped the command", "sanitizer"});
  } else if (report.verdict == "failed" && trial.is_legal) {
    symptoms.push_back({"failure", "the command " + verdict_of(report), "failure" + ending});
  }
  return symptoms;
}

std::string identity_of(const Symptom& symptom, const Trial& trial) {
  if (symptom.is_finding || trial.is_legal) return symptom.fingerprint;
  const sim::Rule& rule = trial.trace.rules.back();
  if (rule.on != sim::Point::call) return symptom.fingerprint + " under a fault";
  return concat(symptom.fingerprint, rule.match.site.view(), rule.match.verbs.to_string());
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
