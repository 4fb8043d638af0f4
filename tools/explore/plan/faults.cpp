// What can go wrong: a command may then exit with an error, but must not crash or hang.
#include "tools/explore/plan/trial_list.h"

namespace sv::tools {
namespace {

using namespace std::chrono_literals;
using sim::concat;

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

bool is_reliable(const SiteAccount& site) { return !is_any_of(site.qp_type, {"UD", "UC"}); }

struct Statuses {
  std::vector<const char*> likely;
  std::vector<const char*> others;
};

Statuses statuses_of(const SiteAccount& site) {
  if (site.on == "recv") return {{"LOC_PROT_ERR"}, {"LOC_LEN_ERR", "WR_FLUSH_ERR"}};
  if (!is_reliable(site)) return {{"LOC_PROT_ERR"}, {"WR_FLUSH_ERR"}};
  if (site.what == "BIND_MW") return {{"MW_BIND_ERR"}, {"WR_FLUSH_ERR"}};
  if (site.what == "LOCAL_INV") return {{"LOC_QP_OP_ERR"}, {"WR_FLUSH_ERR"}};
  const bool is_send = site.what.starts_with("SEND");
  Statuses all{{"RETRY_EXC_ERR"},
               {"WR_FLUSH_ERR", "LOC_PROT_ERR", "REM_INV_REQ_ERR", "REM_OP_ERR"}};
  if (!is_send) all.likely.insert(all.likely.begin(), "REM_ACCESS_ERR");
  if (is_send || site.what.ends_with("IMM")) all.others.push_back("RNR_RETRY_EXC_ERR");
  return all;
}

void fail_with(TrialList& list, const SiteAccount& site, uint64_t pass, const char* key,
               const char* value) {
  list.add_at(site, pass, concat(" fails with ", value), kind_of_fault(site),
              member("do", site.on == "call" ? "errno" : "fail") + member(key, value));
}

// A message that is lost, or that arrives though its sender never learns of it.
void add_losses(TrialList& list, const SiteAccount& site) {
  const std::string match = member("qp_type", site.qp_type) + member("opcode", site.what);
  Trial& trial =
      is_reliable(site)
          ? list.add_rules(
                concat("a ", site.what, " fails though it was delivered"), TrialKind::wr,
                {R"("on": "packet", "do": "drop", "times": 64, "per": "run", "match": {"kind": ["ack", "read_response"])" +
                 match + "}"})
          : list.add_rules(
                concat("a ", site.qp_type, " ", site.what, " is lost"), TrialKind::wr,
                {R"("on": "packet", "do": "drop", "nth": 1, "per": "run", "match": {"kind": "data")" +
                 match + "}"});
  trial.site = site;
}

struct DeviceFault {
  const char* what;
  const char* how;
  bool (*applies)(const TrialList&) = [](const TrialList&) { return true; };
};

bool has_hosts(const TrialList& list) { return list.base.config.hosts.size() > 1; }

constexpr auto kDeviceFaults = std::to_array<DeviceFault>({
    {" meets a port flap", R"(, "do": "port_down", "for": "100ms")"},
    {" meets the device's removal", R"(, "do": "cm_event", "event": "DEVICE_REMOVAL")",
     [](const TrialList& list) { return list.connects(); }},
    {" meets a change of GID", R"(, "do": "async_event", "event": "GID_CHANGE")"},
    {" meets a reset of the device", R"(, "do": "device_reset")"},
    {" meets the loss of its address", R"(, "do": "address_remove", "for": "100ms")",
     [](const TrialList& list) { return list.base.config.devices[0].is_roce(); }},
    {" meets the loss of a rail", R"(, "do": "partition", "from": 0, "for": "200ms")", has_hosts},
    {" meets a freeze of its host", R"(, "do": "host_freeze", "for": "200ms")", has_hosts},
});

// Each is tried once in each program, as it first sends or connects.
void add_device_faults(TrialList& list) {
  std::set<std::pair<std::string, std::string>> tried;
  for (const SiteAccount& site : list.run.sites) {
    if ((site.on != "wr" && site.what != "rep") || !tried.emplace(site.program, site.on).second)
      continue;
    for (const DeviceFault& fault : kDeviceFaults) {
      if (!fault.applies(list)) continue;
      // Which WR is the first may differ from run to run.
      list.add_at(site, 1, fault.what, TrialKind::device, fault.how).key =
          concat("first ", site.on, " ", site.program, fault.what);
    }
  }
}

void add_peer_faults(TrialList& list) {
  constexpr auto kFreeze = 3s;
  std::set<std::string> frozen;
  for (const SiteAccount& site : list.run.sites) {
    if (site.tears_down ||
        !is_any_of(site.what, {"ibv_post_send", "rdma_connect", "rdma_accept", "rdma_disconnect"}))
      continue;
    list.add_at(site, 1, " is never made, as its process is killed", TrialKind::peer,
                member("do", "kill"));
    if (site.what != "ibv_post_send" || !frozen.insert(site.program).second) continue;
    Trial& trial = list.add_at(site, 1, " stalls for seconds", TrialKind::peer,
                               member("do", "delay") + member("for", write_duration(kFreeze)));
    trial.stall = kFreeze;
    trial.key = "first post " + site.program + " stalls for seconds";
  }
}

}  // namespace

void add_failures(TrialList& list, const SiteAccount& site, uint64_t pass) {
  if (site.on == "call") return fail_with(list, site, pass, "errno", errno_for(site));
  if (site.on != "cm") {
    for (const char* status : statuses_of(site).likely)
      fail_with(list, site, pass, "status", status);
    return;
  }
  const auto ends_in = [&](const char* event) { fail_with(list, site, pass, "event", event); };
  if (site.what == "addr") return ends_in("ADDR_ERROR");
  if (site.what == "route") return ends_in("ROUTE_ERROR");
  if (site.what == "join") return ends_in("MULTICAST_ERROR");
  if (is_any_of(site.what, {"req", "rep", "sidr_req"})) {
    list.add_at(site, pass, " is rejected", TrialKind::cm, member("do", "reject"));
    return ends_in(site.what == "rep" ? "CONNECT_ERROR" : "UNREACHABLE");
  }
  list.add_at(site, pass, " is lost", TrialKind::cm, member("do", "drop"));
}

void add_faults(TrialList& list) {
  for (const SiteAccount& site : list.run.sites) add_failures(list, site, 1);
  add_device_faults(list);
}

void add_more_faults(TrialList& list) {
  // A wrapper is one site for all its callers, and the last pass meets the most state.
  for (const SiteAccount& site : list.run.sites) {
    // How often a loop polls differs from run to run.
    const uint64_t last = site.what == "ibv_poll_cq" ? 1 : site.count;
    if (last > 1) add_failures(list, site, 2);
    if (last > 2) add_failures(list, site, last);
  }
  std::set<std::string> sent;
  for (const SiteAccount& site : list.run.sites) {
    if (site.on != "wr" && site.on != "recv") continue;
    for (const char* status : statuses_of(site).others) fail_with(list, site, 1, "status", status);
    const bool is_sent = site.on == "wr" && !is_any_of(site.what, {"BIND_MW", "LOCAL_INV"});
    if (is_sent && sent.insert(site.qp_type + site.what).second) add_losses(list, site);
  }
  if (list.has_peers()) add_peer_faults(list);
}

}  // namespace sv::tools
