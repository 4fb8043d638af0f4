#include "tools/report/formats/timeline.h"

#include <deque>
#include <map>
#include <set>
#include <utility>

#include "sim/os/text.h"
#include "tools/report/collect/events.h"
#include "tools/report/formats/text.h"
#include "tools/trace/json/node.h"

namespace sv::tools {
namespace {

using sim::concat;
using sim::LoggedEvent;

std::string quoted_text(std::string_view text) {
  return json::on_one_line(json::Node::string(text));
}

class Timeline {
 public:
  explicit Timeline(const Origin& origin) : origin_(origin) {}

  void add(const LoggedEvent& event) {
    const uint64_t time = origin_.elapsed(event.time);
    if (std::exchange(expected_, event.sequence + 1) != event.sequence) {
      outstanding_.clear();
      emit("i", "events before this were left out", event.subject, time, R"("s":"g")");
    }
    emit("i", describe(event), event.subject, time,
         concat(R"("s":"t","cat":")", kind_name(event), "\""));
    if (const auto queue = queue_of(event)) follow_queue(event, *queue);
  }

  void add(const Remark& remark) {
    emit("i", headline(remark),
         {static_cast<uint32_t>(remark.who.process), static_cast<uint32_t>(remark.who.qp)},
         remark.time_ns, R"("s":"p","cat":"remark")");
  }

  std::string finish() const {
    return concat(R"({"displayTimeUnit":"ns","traceEvents":[)", text_, "\n]}\n");
  }

 private:
  void follow_queue(const LoggedEvent& event, sim::Queue queue) {
    const std::string track =
        concat(event.subject.qp == 0 ? "shared" : concat("QP ", event.subject.qp),
               queue == sim::Queue::send ? " send" : " receive");
    emit("C", track + " queue", event.subject, origin_.elapsed(event.time),
         concat(R"("args":{"depth":)", event.depth, "}"));

    auto& posts = outstanding_[{key_of(event.subject), queue}];
    if (event.kind == sim::EventKind::post_send || event.kind == sim::EventKind::post_receive) {
      posts.push_back(&event);
      return;
    }
    // A queue completes in order; posts that are passed over went with a RESET.
    const auto post = std::ranges::find(posts, event.wr_id, &sim::Event::wr_id);
    if (post == posts.end()) return;
    const std::string span = concat(R"("cat":"wr","id":)", (*post)->sequence);
    for (const LoggedEvent* end : {*post, &event}) {
      emit(end == &event ? "e" : "b", track + " WRs", event.subject, origin_.elapsed(end->time),
           concat(span, R"(,"args":{")", kind_name(*end), "\":", quoted_text(describe(*end)), "}"));
    }
    posts.erase(posts.begin(), post + 1);
  }

  void name_tracks(sim::Subject subject) {
    if (!named_.insert(key_of(subject)).second) return;
    const auto label = [&](const char* what, const std::string& name) {
      emit("M", what, subject, 0, concat(R"("args":{"name":)", quoted_text(name), "}"));
    };
    label("process_name", subject.process == 0 ? "fabric" : origin_.who(subject).program);
    label("thread_name", subject.qp == 0 ? "device" : concat("QP ", subject.qp));
  }

  void emit(const char* phase, const std::string& name, sim::Subject subject, uint64_t time_ns,
            std::string_view rest) {
    name_tracks(subject);
    // Perfetto takes thread numbers to be unique across processes.
    const uint64_t thread =
        threads_.try_emplace(key_of(subject), threads_.size() + 1'000'000).first->second;
    text_ +=
        concat(text_.empty() ? "\n" : ",\n", R"({"ph":")", phase, R"(","name":)", quoted_text(name),
               R"(,"pid":)", subject.process, R"(,"tid":)", thread, R"(,"ts":)", time_ns / 1000,
               ".", concat(time_ns % 1000 + 1000).substr(1), ",", rest, "}");
  }

  const Origin& origin_;
  std::string text_;
  uint64_t expected_ = 0;
  std::set<uint64_t> named_;
  std::map<uint64_t, uint64_t> threads_;
  std::map<std::pair<uint64_t, sim::Queue>, std::deque<const LoggedEvent*>> outstanding_;
};

}  // namespace

std::string timeline_json(const Origin& origin, std::span<const LoggedEvent> events,
                          const Report& report) {
  Timeline timeline(origin);
  for (const LoggedEvent& event : events) timeline.add(event);
  for (const Remark& remark : report.findings) timeline.add(remark);
  for (const Remark& remark : report.explanations) timeline.add(remark);
  return timeline.finish();
}

}  // namespace sv::tools
