#include "tools/explore/plan.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "sim/os/text.h"
#include "tools/report/formats/text.h"
#include "tools/trace/json/node.h"

namespace sv::tools {
namespace {

using sim::concat;

// Waiting out a program's retry timers must not be taken for a hang.
constexpr double kFaultTimeScale = 0.01;

// Each hold or delay costs time, so only the first few on each QP are made.
constexpr std::string_view kBriefly = R"("times": 8, "for": "20ms")";

bool is_any_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

// A working adapter has no cause to refuse these, unless the program has made a mistake.
bool is_infallible(const SiteAccount& site) {
  return site.tears_down ||
         std::ranges::any_of(
             std::array{"_destroy_", "_dealloc_", "_dereg_", "_close_", "_free_", "_detach_",
                        "_leave_", "_query_", "_get_", "_poll_", "_req_notify_"},
             [&](const char* part) { return site.what.find(part) != std::string::npos; });
}

TrialKind kind_of_fault(const SiteAccount& site) {
  if (site.on == "call") return is_infallible(site) ? TrialKind::infallible : TrialKind::call;
  return site.on == "cm" ? TrialKind::cm : site.on == "wr" ? TrialKind::wr : TrialKind::recv;
}

const char* errno_for(const SiteAccount& site) {
  const bool takes_room = std::ranges::any_of(
      std::array{"_create_", "_alloc_", "_reg_", "_post_"},
      [&](const char* part) { return site.what.find(part) != std::string::npos; });
  return takes_room ? "ENOMEM" : "EIO";
}

const char* status_for(const SiteAccount& site) {
  if (site.on == "recv" || is_any_of(site.qp_type, {"UD", "UC"})) return "LOC_PROT_ERR";
  if (site.what == "BIND_MW") return "MW_BIND_ERR";
  if (site.what == "LOCAL_INV") return "LOC_QP_OP_ERR";
  return site.what.starts_with("SEND") ? "RETRY_EXC_ERR" : "REM_ACCESS_ERR";
}

std::string member(std::string_view key, std::string_view value) {
  return value.empty() ? ""
                       : concat(", \"", key, "\": ", json::on_one_line(json::Node::string(value)));
}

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

// One of each kind in turn, and each kind's in the order that they had.
void take_turns(std::vector<Trial>& trials) {
  std::map<TrialKind, size_t> seen;
  std::multimap<std::pair<size_t, TrialKind>, Trial> by_turn;
  for (Trial& trial : trials) {
    const std::pair turn(seen[trial.kind]++, trial.kind);
    by_turn.emplace(turn, std::move(trial));
  }
  trials.clear();
  for (auto& [turn, trial] : by_turn) trials.push_back(std::move(trial));
}

// A timing and a fault in turn, so that a short search has some of each. If the faults are fewer,
// they are spread among the timings.
std::vector<Trial> interleaved(std::vector<Trial> timings, std::vector<Trial> faults) {
  std::vector<Trial> all;
  const size_t span = std::max(timings.size(), faults.size());
  for (size_t step = 0, taken = 0; step < span; ++step) {
    if (step < timings.size()) all.push_back(std::move(timings[step]));
    if (taken < (step + 1) * faults.size() / span) all.push_back(std::move(faults[taken++]));
  }
  return all;
}

class Planner {
 public:
  Planner(const Trace& base, std::span<const SiteAccount> sites) : base_(base), sites_(sites) {}

  // Those added since the last call.
  std::vector<Trial> take() {
    take_turns(trials_);
    return std::exchange(trials_, {});
  }

  void add_legal_habits() {
    add("the device acts as late as it may", TrialKind::schedule).trace.config.schedule =
        sim::Schedule::lazy;
    Trial& strict = add("the device behaves as the strict profile does", TrialKind::schedule);
    const sim::Behaviour habits = load_trace("", {.profile = "strict"}).config.devices[0].behaviour;
    for (sim::DeviceConfig& device : strict.trace.config.devices) device.behaviour = habits;
  }

  void add_legal_delays() {
    const auto hold = [&](const char* name, std::string_view how) {
      add_rule(name, TrialKind::hold,
               concat(R"("on": "cqe", "do": "hold", )", how, ", ", kBriefly));
    };
    if (std::ranges::count(sites_, "ibv_create_comp_channel", &SiteAccount::what) != 0) {
      hold("completions land just before the CQ is armed", R"("until": "arm")");
    }
    hold("send completions come after the next receive's",
         R"("until": "receive", "match": {"queue": "send"})");
    hold("send completions come late",
         R"("until": "polls", "polls": 64, "match": {"queue": "send"})");
    hold("receive completions come late",
         R"("until": "polls", "polls": 64, "match": {"queue": "recv"})");
    for (const SiteAccount& site : sites_) {
      const bool races =
          is_any_of(site.what, {"ibv_post_recv", "ibv_post_srq_recv", "ibv_req_notify_cq",
                                "ibv_modify_qp", "req", "rep", "rtu", "dreq"});
      if (!races) continue;
      aim(add_rule(subject(site) + " is slow", TrialKind::delay,
                   concat(matching(site), R"(, "do": "delay", )", kBriefly)),
          site, " is slow");
    }
  }

  void add_seeds(uint64_t seeds) {
    for (uint64_t seed = base_.config.seed; seeds-- > 0; ++seed) {
      sim::FabricConfig& config =
          add(concat("the random schedule, seed ", seed), TrialKind::schedule).trace.config;
      config.schedule = sim::Schedule::random;
      config.seed = seed;
    }
  }

  void add_first_failures() {
    for (const SiteAccount& site : sites_) fail(site, 1);
    add_device_faults();
  }

  // A wrapper is one site for all its callers, and the last pass meets the most state.
  void add_later_failures() {
    for (const SiteAccount& site : sites_) {
      // How often a loop polls differs from run to run.
      const uint64_t last = site.what == "ibv_poll_cq" ? 1 : site.count;
      if (last > 1) fail(site, 2);
      if (last > 2) fail(site, last);
    }
  }

 private:
  Trial& add(const std::string& name, TrialKind kind) {
    trials_.push_back({name, info(kind).is_legal, base_, base_.rules.size(), kind, name});
    sim::FabricConfig& config = trials_.back().trace.config;
    if (!info(kind).is_legal) config.time_scale = std::min(config.time_scale, kFaultTimeScale);
    return trials_.back();
  }

  Trial& add_rule(const std::string& name, TrialKind kind, const std::string& members) {
    const sim::Rule rule =
        parse_rules(R"({"name": "explore", )" + members + "}", name, base_.config).front();
    add(name, kind).trace.rules.push_back(rule);
    return trials_.back();
  }

  static void aim(Trial& trial, const SiteAccount& site, const std::string& what) {
    trial.site = site;
    trial.key = concat(site.on, " ", site.what, " ", site.qp_type,
                       site.tears_down ? "teardown " : " ", site.program, " ", site.site, what);
  }

  void add_fault(const SiteAccount& site, uint64_t nth, const std::string& what,
                 const std::string& how, std::optional<TrialKind> kind = {}) {
    aim(add_rule(concat(subject(site), what, nth == 1 ? "" : concat(", on pass ", nth)),
                 kind.value_or(kind_of_fault(site)),
                 concat(matching(site), R"(, "per": "run", "nth": )", nth, how)),
        site,
        what + (nth == 1   ? ""
                : nth == 2 ? ", second"
                           : ", last"));
  }

  void fail(const SiteAccount& site, uint64_t nth) {
    const auto fails = [&](const char* action, const char* key, const char* value) {
      add_fault(site, nth, concat(" fails with ", value),
                member("do", action) + member(key, value));
    };
    if (site.on == "call") return fails("errno", "errno", errno_for(site));
    if (site.on != "cm") return fails("fail", "status", status_for(site));
    if (site.what == "addr") return fails("fail", "event", "ADDR_ERROR");
    if (site.what == "route") return fails("fail", "event", "ROUTE_ERROR");
    if (site.what == "join") return fails("fail", "event", "MULTICAST_ERROR");
    if (is_any_of(site.what, {"req", "rep", "sidr_req"})) {
      add_fault(site, nth, " is rejected", member("do", "reject"));
      return fails("fail", "event", site.what == "rep" ? "CONNECT_ERROR" : "UNREACHABLE");
    }
    add_fault(site, nth, " is lost", member("do", "drop"));
  }

  // What befalls a whole device is tried once in each program, as it first sends or connects.
  void add_device_faults() {
    const bool connects = std::ranges::count(sites_, "cm", &SiteAccount::on) != 0;
    std::set<std::pair<std::string, std::string>> tried;
    for (const SiteAccount& site : sites_) {
      if (site.on != "wr" && site.what != "rep") continue;
      if (!tried.emplace(site.program, site.on).second) continue;
      const auto befall = [&](const std::string& what, const std::string& how) {
        add_fault(site, 1, what, how, TrialKind::device);
        // Which WR is the first may differ from run to run.
        trials_.back().key = concat("first ", site.on, " ", site.program, what);
      };
      befall(" meets a port flap", member("do", "port_down") + member("for", "100ms"));
      if (!connects) continue;
      befall(" meets the device's removal",
             member("do", "cm_event") + member("event", "DEVICE_REMOVAL"));
    }
  }

  const Trace& base_;
  std::span<const SiteAccount> sites_;
  std::vector<Trial> trials_;
};

}  // namespace

std::vector<Trial> plan_trials(const Trace& base, std::span<const SiteAccount> sites,
                               uint64_t seeds) {
  Planner planner(base, sites);
  planner.add_legal_habits();
  planner.add_legal_delays();
  planner.add_seeds(seeds);
  std::vector<Trial> timings = planner.take();
  planner.add_first_failures();
  std::vector<Trial> faults = planner.take();
  planner.add_later_failures();
  std::ranges::move(planner.take(), std::back_inserter(faults));
  // These are made only when asked for, and must not take the turns of those that always are.
  const auto is_usual = [](const Trial& trial) { return trial.kind != TrialKind::infallible; };
  std::ranges::stable_partition(faults, is_usual);
  return interleaved(std::move(timings), std::move(faults));
}

}  // namespace sv::tools
