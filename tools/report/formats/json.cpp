#include "tools/report/formats/json.h"

#include "tools/report/formats/records.h"

namespace sv::tools {

constexpr RecordFormat kFormat{"report", kReportVersion};

// clang-format off
void keys(RelatedPlace& record, auto visit) { KEY(label); KEY(frame); LATER_KEY(callers); }
void keys(Who& record, auto visit) {
  KEY(process); KEY(program); KEY(qp); LATER_KEY(rank); LATER_KEY(host);
}
void keys(Remark& record, auto visit) {
  KEY(kind); KEY(id); KEY(text); KEY(fix); KEY(injected); KEY(suppressed); KEY(who); KEY(count);
  KEY(time_ns); KEY(stack); KEY(related); LATER_KEY(bug); LATER_KEY(went_on);
}
void keys(Ending& record, auto visit) {
  KEY(who); KEY(pid); KEY(how); KEY(status); KEY(time_ns); LATER_KEY(signal); LATER_KEY(thread);
  LATER_KEY(stack); LATER_KEY(place); LATER_KEY(bug); LATER_KEY(deliberate);
  LATER_KEY(suppressed);
}
void keys(ThreadGroup& record, auto visit) {
  KEY(processes); KEY(pid); KEY(thread); KEY(count); KEY(activity); KEY(stack);
}
void keys(Hang& record, auto visit) {
  KEY(bug); KEY(is_deadlock); KEY(may_await_peer); KEY(suppressed); KEY(threads);
}
void keys(Rung& record, auto visit) {
  KEY(time_ns); KEY(side); KEY(kind); KEY(text); KEY(failed); KEY(repeats);
}
void keys(Ladder& record, auto visit) { KEY(title); KEY(sides); KEY(rungs); }
void keys(DepthSample& record, auto visit) {
  KEY(time_ns); KEY(low); KEY(high); KEY(last); KEY(after_gap);
}
void keys(DepthSeries& record, auto visit) { KEY(who); KEY(queue); KEY(peak); KEY(samples); }
void keys(RuleAccount& record, auto visit) {
  KEY(id); KEY(label); KEY(text); KEY(matched); KEY(fired);
}
void keys(Decision& record, auto visit) {
  KEY(rule); KEY(action); KEY(process); KEY(qp); KEY(match);
}
void keys(SiteAccount& record, auto visit) {
  KEY(on); KEY(what); KEY(qp_type); KEY(program); KEY(site); KEY(frame); KEY(count);
  LATER_KEY(tears_down); LATER_KEY(build);
}
void keys(DemandAccount& record, auto visit) { KEY(name); KEY(peak); }
void keys(LinkAccount& record, auto visit) {
  KEY(device); KEY(port); KEY(rail); KEY(addresses); KEY(is_active); KEY(bytes_sent);
  KEY(bytes_received); KEY(packets_lost); KEY(faults);
}
void keys(HostAccount& record, auto visit) { KEY(name); KEY(state); KEY(links); }
void keys(Report& record, auto visit) {
  KEY(release); KEY(command); KEY(repeat); KEY(verdict); KEY(cause); KEY(status); KEY(seed);
  KEY(schedule); KEY(duration_ns); KEY(problems); KEY(findings); KEY(explanations); KEY(waits);
  KEY(rules); KEY(decisions); KEY(sites); KEY(events_total); KEY(events_kept); KEY(left_out);
  KEY(ladders); KEY(depths); LATER_KEY(endings); LATER_KEY(hang); LATER_KEY(hosts);
  LATER_KEY(demands);
}
// clang-format on

std::string report_json(const Report& report) { return record_json(report, kFormat); }

Report parse_report(std::string_view text, const std::string& source) {
  return parse_record<Report>(text, source, kFormat);
}

}  // namespace sv::tools
