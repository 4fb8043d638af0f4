#include "tools/report/collect/faults.h"

#include <algorithm>
#include <tuple>

#include "sim/config/names.h"
#include "sim/faults/rulebook.h"
#include "sim/log/sites.h"
#include "sim/log/stack.h"
#include "tools/report/formats/text.h"
#include "tools/trace/fields/words.h"
#include "tools/trace/trace.h"

namespace sv::tools {
namespace {

const Vocabulary& vocabulary_at(sim::Point point) {
  if (point == sim::Point::call) return words::verbs();
  return point == sim::Point::cm ? words::cm_messages() : words::opcodes();
}

}  // namespace

void add_rules(Report& report, const sim::Fabric& fabric) {
  for (const sim::RuleStatus& status : sim::list_rules(fabric)) {
    report.rules.push_back({status.id, sim::label_of(status.rule),
                            write_rule(status.rule, fabric.config()), status.matched,
                            status.fired});
  }
}

void add_decisions(Report& report, std::span<const sim::LoggedEvent> events) {
  for (const sim::LoggedEvent& event : events) {
    if (event.kind != sim::EventKind::fault) continue;
    report.decisions.push_back({event.offset, std::string(words::actions().name(event.code)),
                                event.subject.process, event.subject.qp, event.wr_id});
  }
  std::ranges::stable_sort(report.decisions, {}, [](const Decision& decision) {
    return std::tuple(decision.process, decision.qp, decision.rule, decision.match);
  });
  uint64_t fired = 0;
  for (const RuleAccount& rule : report.rules) fired += rule.fired;
  if (report.events_kept < report.events_total && fired > report.decisions.size()) {
    report.left_out.push_back("The list of fault decisions lacks " +
                              counted(fired - report.decisions.size(), "firing") +
                              " among those events.");
  }
}

void add_sites(Report& report, const sim::Fabric& fabric, Symbols& symbols) {
  for (const auto& [name, peak] : sim::read_demands(fabric))
    report.demands.push_back({std::string(name), peak});
  for (const sim::PassedSite& site : sim::read_sites(fabric)) {
    report.sites.push_back(
        {.on = std::string(words::points().name(site.point)),
         .what = std::string(vocabulary_at(static_cast<sim::Point>(site.point)).name(site.what)),
         .qp_type =
             std::string(site.qp_type == 0 ? "" : sim::name_in(sim::kQpTypeNames, site.qp_type)),
         .program = std::string(site.program.view()),
         .site = site.frame ? sim::site_name(fabric, site.frame) : "",
         .frame = symbols.place(site.frame),
         .count = site.count,
         .tears_down = site.tears_down,
         .build = symbols.build_id(site.frame)});
  }
}

}  // namespace sv::tools
