// What any adapter and any scheduler may do on a good day: a command must pass under each.
#include "sim/config/freedoms.h"
#include "tools/explore/plan/trial_list.h"

namespace sv::tools {
namespace {

using namespace std::chrono_literals;
using sim::concat;
using sim::Duration;

// Each hold or delay costs time, so only the first few on each QP are made.
constexpr Duration kBriefStall = 20ms;
constexpr const char* kBriefly = R"(, "times": 8, "for": "20ms")";
constexpr Duration kLongestStall = 500ms;  // which no sensible time-out is below

// Long enough for whatever came next in the first run to come first.
Duration long_stall(const TrialList& list) {
  const Duration gap(peak_of(list.run, "gap_ns"));
  return std::min<Duration>(std::chrono::ceil<std::chrono::milliseconds>(2 * gap + kBriefStall),
                            kLongestStall);
}

bool has_threads(const TrialList& list) { return peak_of(list.run, "threads") > 1; }

// Another process, or the device, may be waiting for it.
bool is_awaited(const SiteAccount& site) {
  return is_any_of(site.what, {"ibv_post_recv", "ibv_post_srq_recv", "ibv_req_notify_cq",
                               "ibv_modify_qp", "req", "rep", "rtu", "dreq"});
}

// What it brings about can reach another thread before it has returned.
bool has_echo(const SiteAccount& site) {
  return site.on == "call" &&
         (site.what.starts_with("ibv_post_") ||
          is_any_of(site.what, {"ibv_req_notify_cq", "ibv_modify_qp", "ibv_get_cq_event",
                                "rdma_get_cm_event", "rdma_resolve_addr", "rdma_resolve_route",
                                "rdma_listen", "rdma_connect", "rdma_accept", "rdma_disconnect"}));
}

void stall(TrialList& list, const SiteAccount& site, uint64_t pass, TrialKind kind, bool after) {
  const Duration time = long_stall(list);
  list.add_at(site, pass, after ? " is slow to return" : " stalls", kind,
              member("do", after ? "delay_return" : "delay") + member("for", write_duration(time)))
      .stall = time;
}

void add_schedule(TrialList& list, sim::Schedule schedule, uint64_t seed) {
  sim::FabricConfig& config =
      list.add(concat("the ", schedule_name(schedule), " schedule, seed ", seed),
               TrialKind::schedule)
          .trace.config;
  config.schedule = schedule;
  config.seed = seed;
}

void add_holds(TrialList& list) {
  const auto hold = [&](const char* name, std::string_view how) {
    list.add_rules(name, TrialKind::hold,
                   {concat(R"("on": "cqe", "do": "hold", )", how, kBriefly)});
  };
  if (list.has_passed("ibv_create_comp_channel"))
    hold("completions land just before the CQ is armed", R"("until": "arm")");
  hold("send completions come after the next receive's",
       R"("until": "receive", "match": {"queue": "send"})");
  hold("send completions come late",
       R"("until": "polls", "polls": 64, "match": {"queue": "send"})");
  hold("receive completions come late",
       R"("until": "polls", "polls": 64, "match": {"queue": "recv"})");
  if (list.has_passed("ibv_post_srq_recv")) {
    hold("some receive completions come late",
         R"("until": "polls", "polls": 8, "probability": 0.3, "match": {"queue": "recv"})");
  }
}

// The first rule of each makes the wait that the second breaks into.
void add_signals(TrialList& list) {
  const char* const interrupt =
      R"("on": "call", "do": "interrupt", "times": 8, "match": {"verb": )";
  if (list.has_passed("ibv_req_notify_cq")) {
    list.add_rules("a signal that it handles interrupts the wait for a completion",
                   TrialKind::signal,
                   {concat(R"("on": "cqe", "do": "delay", "optional": true)", kBriefly),
                    concat(interrupt, R"(["ibv_req_notify_cq"]})")});
  }
  if (list.connects()) {
    list.add_rules("a signal that it handles interrupts the wait for a connection",
                   TrialKind::signal,
                   {concat(R"("on": "cm", "do": "delay", "optional": true)", kBriefly),
                    concat(interrupt, R"(["rdma_connect", "rdma_accept", "rdma_disconnect"]})")});
  }
}

void add_resends(TrialList& list) {
  if (std::ranges::count(list.run.sites, "RC", &SiteAccount::qp_type) == 0) return;
  const auto lose = [&](const char* name, const char* kind) {
    list.add_rules(
        concat("the first ", name, " of each QP is lost, and sent again"), TrialKind::loss,
        {concat(R"("on": "packet", "do": "drop", "nth": 1, "match": {"qp_type": "RC", "kind": ")",
                kind, "\"}")});
  };
  lose("ACK", "ack");
  lose("request", "data");
  if (list.has_passed("RDMA_READ")) lose("READ response", "read_response");
}

// As in PCT, a few calls that the seed picks each send their thread to the back of the queue.
void add_thread_orders(TrialList& list) {
  constexpr double kChanges = 3;
  std::set<std::string> verbs;
  uint64_t calls = 0;
  for (const SiteAccount& site : list.run.sites) {
    if (site.on != "call" || site.what == "ibv_poll_cq") continue;
    verbs.insert(site.what);
    calls += site.count;
  }
  std::string names;
  for (const std::string& verb : verbs) names += concat(names.empty() ? "\"" : ", \"", verb, "\"");
  const std::string rule =
      concat(R"("on": "call", "per": "run", "times": 8, "for": "10ms", "probability": )",
             std::to_string(std::clamp(kChanges / static_cast<double>(calls), 1e-6, 1.0)),
             R"(, "match": {"verb": [)", names, "]}");
  for (uint64_t count = 0; count < list.options.seeds; ++count) {
    const uint64_t seed = list.base.config.seed + count;
    list.add_rules(concat("threads lose their turns at a few calls, seed ", seed), TrialKind::order,
                   {rule + member("do", count % 2 == 0 ? "delay_return" : "delay")})
        .trace.config.seed = seed;
  }
}

}  // namespace

void add_timings(TrialList& list) {
  list.add("the device acts as late as it may", TrialKind::schedule).trace.config.schedule =
      sim::Schedule::lazy;
  const sim::DeviceConfig strict = load_trace("", {.profile = "strict"}).config.devices[0];
  for (sim::DeviceConfig& device :
       list.add("the device behaves as the strict profile does", TrialKind::schedule)
           .trace.config.devices) {
    device.behaviour = strict.behaviour;
    device.allowances = strict.allowances;
  }
  for (uint64_t count = 0; count < list.options.seeds; ++count) {
    add_schedule(list, count % 2 == 0 ? sim::Schedule::random : sim::Schedule::chaos,
                 list.base.config.seed + count);
  }
  add_holds(list);
  add_signals(list);
  add_resends(list);
  for (const SiteAccount& site : list.run.sites) {
    if (is_awaited(site))
      list.add_at(site, 0, " is slow", TrialKind::delay, member("do", "delay") + kBriefly);
    if (has_threads(list) && has_echo(site)) stall(list, site, 1, TrialKind::order, true);
  }
  for (const SiteAccount& site : list.run.sites) {
    if (has_threads(list) && site.on == "call") stall(list, site, 1, TrialKind::order, false);
  }
}

void add_more_timings(TrialList& list) {
  for (const sim::Freedom& freedom : sim::kFreedoms) {
    if (list.base.config.devices[0].behaviour.*freedom.is_taken) continue;
    const TrialKind kind =
        freedom.sort == sim::Sort::borne ? TrialKind::schedule : TrialKind::custom;
    for (sim::DeviceConfig& device :
         list.add(concat("the device has the behaviour ", freedom.key), kind)
             .trace.config.devices) {
      device.behaviour.*freedom.is_taken = true;
    }
  }
  // Long enough for all that the command posts to pile up behind them.
  const Duration whole_run =
      std::chrono::ceil<std::chrono::milliseconds>(Duration(list.run.duration_ns));
  const Duration time = std::min(long_stall(list) + whole_run, kLongestStall);
  for (const std::string queue : {"send", "recv"}) {
    list.add_rules("the first completions of each " + queue + " queue come very late",
                   TrialKind::hold,
                   {concat(R"("on": "cqe", "do": "delay", "times": 2, "match": {"queue": ")", queue,
                           "\"}", member("for", write_duration(time)))})
        .stall = 4 * time;
  }
  for (const SiteAccount& site : list.run.sites) {
    if (!has_threads(list) && list.has_peers() && is_awaited(site))
      stall(list, site, 1, TrialKind::delay, false);
    if (!has_threads(list) || site.on != "call" || site.what == "ibv_poll_cq" || site.count < 2)
      continue;
    stall(list, site, site.count, TrialKind::order, false);
    if (has_echo(site)) stall(list, site, site.count, TrialKind::order, true);
  }
  if (has_threads(list)) add_thread_orders(list);
}

}  // namespace sv::tools
