// What is tried, what counts as a bug, and how a trace is shrunk, with no program run.
#include "tools/explore/plan/plan.h"

#include <doctest/doctest.h>

#include <algorithm>

#include "tools/explore/shrink.h"
#include "tools/explore/symptom.h"

namespace sv::tools {
namespace {

const std::vector<SiteAccount> kSites{
    {.on = "call", .what = "ibv_reg_mr", .program = "app", .site = "app+0x10", .count = 5},
    {.on = "call", .what = "ibv_reg_mr", .program = "app", .site = "app+0x20", .count = 1},
    {.on = "wr", .what = "SEND", .qp_type = "RC", .program = "app", .site = "app+0x30", .count = 2},
    {.on = "recv", .what = "SEND", .qp_type = "UD", .program = "a \"b\"", .count = 1},
    {.on = "cm", .what = "req", .program = "app", .count = 1},
};

Trace empty_trace() { return load_trace("", {}); }

std::vector<Trial> trials_with(std::string_view part) {
  std::vector<Trial> trials = plan_trials(empty_trace(), {.sites = kSites}, {3});
  std::erase_if(trials, [&](const Trial& trial) {
    return (trial.name + write_trace(trial.trace)).find(part) == std::string::npos;
  });
  return trials;
}

std::vector<uint64_t> passes_failed(std::string_view site) {
  std::vector<uint64_t> passes;
  for (const Trial& trial : trials_with(site)) passes.push_back(trial.trace.rules[0].selector.nth);
  return passes;
}

TEST_CASE("a site fails on its first, second and last pass") {
  CHECK(passes_failed("app+0x10") == std::vector<uint64_t>{1, 2, 5});
  CHECK(passes_failed("app+0x20") == std::vector<uint64_t>{1});
  CHECK(trials_with("with RETRY_EXC_ERR").size() == 2);
  CHECK(trials_with("LOC_PROT_ERR").size() == 2);
  CHECK(trials_with("UNREACHABLE").size() == 1);
  CHECK(trials_with("schedule, seed").size() == 3);
}

TEST_CASE("every planned trace can be saved and read again") {
  for (const Trial& trial : trials_with("")) {
    const std::string text = write_trace(trial.trace);
    CHECK(write_trace(load_trace(text, {})) == text);
  }
}

TEST_CASE("a program whose name is a number is not taken for a process's order") {
  const std::vector<SiteAccount> sites{{.on = "cm", .what = "addr", .program = "2024"}};
  const std::vector<Trial> trials = plan_trials(empty_trace(), {.sites = sites}, {});
  const sim::Rule rule = std::ranges::find(trials, TrialKind::cm, &Trial::kind)->trace.rules.at(0);
  CHECK(rule.on == sim::Point::cm);
  CHECK(rule.match.party == sim::Party{});
}

TEST_CASE("the user's rules are in every trial") {
  const Trace base = load_trace("packet-loss", {});
  for (const Trial& trial : plan_trials(base, {.sites = kSites}, {1})) {
    CHECK(trial.first_rule == 1);
    CHECK(trial.trace.rules.at(0).on == sim::Point::packet);
  }
}

TEST_CASE("an error exit is a bug only under a legal timing") {
  const auto kinds = [](bool is_legal, const char* verdict, const char* output = "") {
    std::string all;
    const TrialResult result{{.verdict = verdict, .status = 134}, output};
    for (const Symptom& symptom : symptoms_of({"", is_legal}, result)) all += symptom.kind;
    return all;
  };
  CHECK(kinds(true, "failed") == "failure");
  CHECK(kinds(false, "failed").empty());
  CHECK(kinds(false, "failed", "==1==ERROR: AddressSanitizer: heap-use-after-free") == "crash");
  CHECK(kinds(false, "crashed") == "crash");
  CHECK(kinds(false, "timed-out") == "hang");
  CHECK(kinds(true, "passed").empty());
}

TEST_CASE("shrinking keeps the one behaviour that matters") {
  const Trace base = empty_trace();
  const Trial small =
      shrink(trials_with("the strict profile").at(0), base, kSites, [](const Trial& trial) {
        return trial.trace.config.devices[0].behaviour.receive_before_send;
      });
  Trace expected = base;
  for (auto& device : expected.config.devices) device.behaviour.receive_before_send = true;
  CHECK(write_trace(small.trace) == write_trace(expected));
}

TEST_CASE("shrinking puts a count in place of a site, if one does as well") {
  const Trace base = empty_trace();
  const Trial second_site = trials_with("app+0x20").at(0);
  const auto rule_when = [&](uint64_t needed) {
    const auto repeats = [&](const Trial& trial) {
      const sim::Rule& rule = trial.trace.rules[0];
      return !rule.match.site.empty() || rule.selector.nth == needed;
    };
    return shrink(second_site, base, kSites, repeats).trace.rules[0];
  };
  CHECK(rule_when(6).match.site.empty());
  CHECK(rule_when(6).selector.nth == 6);
  CHECK(rule_when(99).match.site.view() == "app+0x20");
}

}  // namespace
}  // namespace sv::tools
