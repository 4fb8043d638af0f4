#include "tools/explore/plan/trial_list.h"

#include <map>
#include <utility>

#include "tools/report/formats/text.h"
#include "tools/trace/json/node.h"

namespace sv::tools {
namespace {

using sim::concat;

// Waiting out a program's retry timers must not be taken for a hang.
constexpr double kFaultTimeScale = 0.01;

// Empty if a trace could not hold it: it is too long, or was not UTF-8.
std::string_view if_it_fits(std::string_view name, size_t most) {
  constexpr std::string_view kReplacement = "\xEF\xBF\xBD";
  return name.size() <= most && name.find(kReplacement) == std::string_view::npos ? name : "";
}

// The "on" and "match" of a rule that fires at this site alone, if its names allow.
std::string matching(const SiteAccount& site) {
  const bool is_work = site.on == "wr" || site.on == "recv";
  const char* const key = is_work ? "opcode" : site.on == "call" ? "verb" : "message";
  // A name of digits alone would be read as a process's order.
  const bool is_name = site.program.find_first_not_of("0123456789") != std::string::npos;
  const bool has_caller = site.on == "wr" || site.on == "call";
  const auto program = if_it_fits(site.program, decltype(sim::Party::process_name)::kCapacity);
  const auto caller = if_it_fits(site.site, decltype(sim::Match::site)::kCapacity);
  const std::string match = member(key, site.what) + member("process", is_name ? program : "") +
                            member("qp_type", is_work ? site.qp_type : "") +
                            member("site", has_caller ? caller : "");
  const char* const states = site.what != "ibv_modify_qp" ? ""
                             : site.tears_down
                                 ? R"(, "qp_state": ["RESET", "ERR"])"
                                 : R"(, "qp_state": ["INIT", "RTR", "RTS", "SQD", "SQE"])";
  return concat(R"("on": ")", site.on, R"(", "match": {)", match.substr(2), states, "}");
}

std::string subject(const SiteAccount& site) {
  if (site.on == "cm") return concat("the connection step ", site.what, " of ", site.program);
  if (site.on == "recv") return concat("the receive of a ", site.what, " in ", site.program);
  if (site.site.empty()) return concat(site.what, " in ", site.program);
  return concat(site.what, " in ", site.frame.line != 0 ? describe(site.frame) : site.site);
}

}  // namespace

bool is_any_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

std::string member(std::string_view key, std::string_view value) {
  return value.empty() ? ""
                       : concat(", \"", key, "\": ", json::on_one_line(json::Node::string(value)));
}

std::string key_of(const SiteAccount& site) {
  return concat(site.on, " ", site.what, " ", site.qp_type, site.tears_down ? "teardown " : " ",
                site.program, " ", site.site);
}

Trial& TrialList::add(const std::string& name, TrialKind kind) {
  trials_.push_back({name, info(kind).is_legal, base, base.rules.size(), kind, name});
  sim::FabricConfig& config = trials_.back().trace.config;
  if (!info(kind).is_legal || kind == TrialKind::loss)
    config.time_scale = std::min(config.time_scale, kFaultTimeScale);
  return trials_.back();
}

Trial& TrialList::add_rules(const std::string& name, TrialKind kind,
                            std::initializer_list<std::string> rules) {
  Trial& trial = add(name, kind);
  for (const std::string& members : rules) {
    trial.trace.rules.push_back(
        parse_rules(R"({"name": "explore", )" + members + "}", name, base.config).front());
  }
  return trial;
}

Trial& TrialList::add_at(const SiteAccount& site, uint64_t pass, const std::string& what,
                         TrialKind kind, const std::string& how) {
  Trial& trial = add_rules(
      concat(subject(site), what, pass > 1 ? concat(", on pass ", pass) : ""), kind,
      {concat(matching(site), pass != 0 ? concat(R"(, "per": "run", "nth": )", pass) : "", how)});
  trial.site = site;
  trial.key = key_of(site) + what + (pass < 2 ? "" : pass == 2 ? ", second" : ", last");
  return trial;
}

std::vector<Trial> TrialList::take() {
  std::map<TrialKind, size_t> seen;
  std::map<std::pair<size_t, TrialKind>, Trial> by_turn;
  for (Trial& trial : std::exchange(trials_, {})) {
    const std::pair turn(seen[trial.kind]++, trial.kind);
    by_turn.emplace(turn, std::move(trial));
  }
  std::vector<Trial> all;
  all.reserve(by_turn.size());
  for (auto& [turn, trial] : by_turn) all.push_back(std::move(trial));
  return all;
}

}  // namespace sv::tools
