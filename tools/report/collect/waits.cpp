#include "tools/report/collect/waits.h"

#include <algorithm>

#include "sim/log/reasons.h"
#include "sim/os/text.h"
#include "tools/report/formats/text.h"

namespace sv::tools {
namespace {

using sim::concat;

constexpr size_t kMostQpsShown = 12;
constexpr int kIdle = 2;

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
  return qp.send.unpolled != 0 || (qp.receive && qp.receive->unpolled != 0) ? 1 : kIdle;
}

using Lines = std::vector<std::string>;

// Each account, with all that it is true of.
template <class Subject>
using Folded = std::vector<std::pair<Lines, std::vector<Subject>>>;

template <class Subject>
void fold(Folded<Subject>& folded, const Lines& account, const Subject& subject) {
  const auto same = std::ranges::find(folded, account, &Folded<Subject>::value_type::first);
  (same != folded.end() ? *same : folded.emplace_back(account, std::vector<Subject>()))
      .second.push_back(subject);
}

Lines describe_qp(const QpState& qp) {
  Lines lines{concat(" (", qp.type, ", ", qp.state, ")"), "    send queue: " + describe_sends(qp)};
  if (qp.receive) {
    lines.push_back(concat(qp.receive->shared ? "    shared " : "    ",
                           "receive queue: ", describe_receives(qp, *qp.receive)));
  }
  return lines;
}

// The first line follows the name of the process.
Lines describe_process(const ProcessState& process) {
  Lines lines{concat(process.asleep_in.empty() ? "" : " is asleep in ", process.asleep_in,
                     process.qps.empty() ? ", with no QP" : "")};
  Folded<uint32_t> folded;
  size_t left_out = 0;
  for (const QpState& qp : process.qps) {
    fold(folded, describe_qp(qp), qp.ordinal);
    if (folded.size() <= kMostQpsShown) continue;
    folded.pop_back();
    ++left_out;
  }
  for (const auto& [account, alike] : folded) {
    lines.push_back(
        concat("  QP ", alike.front(), account.front(),
               alike.size() > 1 ? concat(", and ", alike.size() - 1, " more like it") : ""));
    lines.insert(lines.end(), account.begin() + 1, account.end());
  }
  if (left_out != 0) lines.push_back(concat("  and ", counted(left_out, "more QP")));
  return lines;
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
  // Processes that say the same are told of together, and those with work outstanding first.
  for (ProcessState& process : processes) std::ranges::stable_sort(process.qps, {}, urgency);
  std::ranges::stable_sort(processes, {}, [](const ProcessState& process) {
    return process.qps.empty() ? kIdle : urgency(process.qps.front());
  });
  Folded<Who> folded;
  for (const ProcessState& process : processes) {
    fold(folded, describe_process(process),
         Who{process.order, process.program, 0, process.rank, process.host});
  }
  std::vector<std::string> lines;
  for (const auto& [account, alike] : folded) {
    lines.push_back(describe(alike) + account.front());
    lines.insert(lines.end(), account.begin() + 1, account.end());
  }
  return lines;
}

}  // namespace sv::tools
