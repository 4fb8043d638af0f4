#include "tools/report/collect/waits.h"

#include <algorithm>
#include <span>

#include "sim/log/reasons.h"
#include "sim/os/text.h"
#include "tools/report/formats/text.h"

namespace sv::tools {
namespace {

using sim::concat;

constexpr size_t kMostQpsShown = 12;

std::string cq_remark(const QueueState& queue) {
  if (!queue.cq) return "";
  if (queue.cq->overrun) return concat("; CQ ", queue.cq->ordinal, " has overrun");
  if (!queue.cq->has_channel) return "";
  return concat("; CQ ", queue.cq->ordinal, queue.cq->armed ? " is armed" : " is not armed");
}

std::string describe_sends(const QpState& qp) {
  const QueueState& queue = qp.send;
  if (queue.posted == 0) return "nothing was posted";
  if (queue.pending + queue.unpolled == 0) {
    return concat("idle: ", counted(queue.posted, "WR"),
                  " posted, and every completion was delivered");
  }
  std::string text;
  if (queue.pending != 0) {
    text = concat(counted(queue.pending, "WR"), " waiting for ",
                  qp.state == "ERR" ? "a poll to flush the queue" : send_wait(qp));
  }
  if (queue.unpolled != 0) {
    text += concat(text.empty() ? "" : "; ", counted(queue.unpolled, "WR"),
                   " done, but no completion has been polled that covers the last");
  }
  return text + cq_remark(queue);
}

std::string describe_receives(const QpState& qp, const QueueState& queue) {
  std::string text = "no receive is posted";
  if (queue.pending != 0) {
    const bool flushing = qp.state == "ERR" && !queue.shared;
    text = concat(counted(queue.pending, "receive"), " waiting for ",
                  flushing ? "a poll to flush the queue" : "the peer to send");
  }
  if (queue.unpolled != 0) text += concat("; ", queue.unpolled, " filled and not polled");
  return text + cq_remark(queue);
}

int urgency(const QpState& qp) {
  if (qp.send.pending != 0) return 0;
  return qp.send.unpolled != 0 || (qp.receive && qp.receive->unpolled != 0) ? 1 : 2;
}

}  // namespace

std::string send_wait(const QpState& qp) {
  std::string text(sim::describe(qp.waiting));
  const bool says_more = qp.drop_reason != sim::DropReason::none && qp.waiting != sim::Waiting::rnr;
  if (says_more) text += concat(" (", sim::describe(qp.drop_reason), ")");
  return text;
}

std::vector<std::string> describe_waits(std::vector<ProcessState> processes) {
  if (processes.empty()) return {"no process had a device open"};
  std::vector<std::string> lines;
  for (ProcessState& process : processes) {
    lines.push_back(concat(describe(Who{process.order, process.program}),
                           process.asleep_in.empty() ? "" : " is asleep in ", process.asleep_in,
                           process.qps.empty() ? ", with no QP" : ""));
    std::ranges::stable_sort(process.qps, {}, urgency);
    const size_t shown = std::min(process.qps.size(), kMostQpsShown);
    for (const QpState& qp : std::span(process.qps).first(shown)) {
      lines.push_back(concat("  QP ", qp.ordinal, " (", qp.type, ", ", qp.state, ")"));
      lines.push_back("    send queue: " + describe_sends(qp));
      if (!qp.receive) continue;
      lines.push_back(concat(qp.receive->shared ? "    shared " : "    ",
                             "receive queue: ", describe_receives(qp, *qp.receive)));
    }
    if (shown < process.qps.size()) {
      lines.push_back(concat("  and ", counted(process.qps.size() - shown, "more QP")));
    }
  }
  return lines;
}

}  // namespace sv::tools
