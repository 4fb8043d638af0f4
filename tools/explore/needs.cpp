#include "tools/explore/needs.h"

namespace sv::tools {
namespace {

// The first that the first run did not have; null if there is none.
const Remark* first_new(std::string_view kind, const Report& report, const Report& usual) {
  const auto found = std::ranges::find_if(report.explanations, [&](const Remark& remark) {
    return remark.kind == kind && !remark.went_on &&
           std::ranges::count(usual.explanations, remark.text, &Remark::text) == 0;
  });
  return found != report.explanations.end() ? &*found : nullptr;
}

// Whether the command can be blamed for an error exit or a hang.
bool has_misused(const Trial& trial, const Remark* refusal, const Remark* failure,
                 const Tolerance& tolerance) {
  const auto was_refused = [&](std::string_view verb) {
    return refusal != nullptr && refusal->text.starts_with(verb);
  };
  switch (trial.kind) {
    case TrialKind::custom:
      return false;
    case TrialKind::loss:
      // A QP may be given no retries, and our timers ran faster than its own would.
      return failure == nullptr || failure->text.find("RETRY_EXC_ERR") == std::string::npos;
    case TrialKind::limit:
      return was_refused("ibv_post_") || (refusal == nullptr && failure != nullptr);
    case TrialKind::gid:
      return tolerance.gid_indexes.size() > 1 &&
             (failure != nullptr || was_refused("ibv_modify_qp") || was_refused("ibv_create_ah"));
    case TrialKind::profile:
      // Much software is not meant for iWARP, whose rules are others.
      return refusal == nullptr && failure != nullptr && !trial.trace.config.devices[0].is_iwarp();
    default:
      return true;
  }
}

}  // namespace

std::string take_need(std::vector<Symptom>& symptoms, const Trial& trial, const TrialResult& result,
                      const Tolerance& tolerance) {
  const Remark* const refusal = first_new("refusal", result.report, tolerance.usual);
  const Remark* const failure = first_new("failure", result.report, tolerance.usual);
  if (has_misused(trial, refusal, failure, tolerance)) return "";
  const bool has_aborted = std::ranges::any_of(result.report.endings, &Ending::deliberate);
  const size_t taken = std::erase_if(symptoms, [&](const Symptom& symptom) {
    return trial.kind == TrialKind::custom || symptom.kind == "failure" || symptom.kind == "hang" ||
           (symptom.kind == "crash" && has_aborted);
  });
  if (taken == 0) return "";
  if (refusal != nullptr) return refusal->text;
  const std::vector<std::string> words = last_words(result, 1);
  return failure != nullptr ? failure->text : words.empty() ? "it fails" : "it says: " + words[0];
}

}  // namespace sv::tools
