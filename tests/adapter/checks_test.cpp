// Each mistake has its finding, with the lines of the program, and its near miss has none.
#include <algorithm>
#include <csignal>
#include <filesystem>

#include "sim/log/checks.h"
#include "subjects.h"

namespace sv::test {
namespace {

struct Mistake {
  std::string subject;
  std::string name;
  std::string id;
  Words texts;
};

const std::vector<Mistake>& mistakes() {
  const auto released = [](const char* name, const char* text) {
    return Mistake{
        "pinning", name, "region-unmapped", {text, "region registered", "memory released"}};
  };
  static const std::vector<Mistake> all{
      released("discarded", "but madvise has released"),
      released("unmapped", "but munmap has released"),
      released("mapped_over", "but mmap with MAP_FIXED has released"),
      released("moved", "but mremap has released"),
      released("detached", "but shmdt has released"),
#ifndef __SANITIZE_ADDRESS__
      released("freed", "but free has released"),
      released("reallocated", "but realloc has released"),
      released("trimmed", "but free has released"),
#endif
      released("written_by_peer", "a peer's WRITE uses 64 bytes"),
      released("partly_discarded", "but madvise has released"),
      {"buffers",
       "receive_written",
       "receive-buffer-changed",
       {"from byte 3 it held 0x00, and then 0x07"}},
      {"buffers", "shared_receive_written", "receive-buffer-changed", {"on an SRQ"}},
      {"buffers", "receives_overlap", "buffer-shared"},
      {"buffers",
       "read_written",
       "read-buffer-changed",
       {"from byte 5 it held 0x00, and then 0x09"}},
      {"buffers", "large_send_written", "send-buffer-changed", {"within bytes 2624 to 3135"}},
      {"buffers",
       "write_over_read",
       "missing-fence",
       {"writes the remote bytes", "earlier WR posted"}},
      {"buffers", "result_sent", "missing-fence", {"sends the result"}},
      {"buffers",
       "receive_deregistered",
       "region-deregistered-in-flight",
       {"a receive on QP 2", "WR posted"}},
      {"buffers", "receives_lost", "receives-dwindle", {"fell from 16 to 11"}},
      {"calls", "operation_not_named", "wr-calls-misused", {"RDMA_READ is built"}},
      {"calls", "no_setter", "wr-calls-misused", {"0 data setters"}},
      {"calls", "two_setters", "wr-calls-misused", {"2 data setters"}},
      {"calls", "built_outside", "wr-calls-misused", {"follows no ibv_wr_start"}},
      {"calls", "posted_inside", "wr-calls-misused", {"ibv_post_send comes between"}},
      {"calls", "ended_though_empty", "poll-calls-misused", {"ibv_end_poll follows no"}},
      {"calls", "read_after_end", "poll-calls-misused", {"is read outside"}},
      {"calls", "field_not_named", "poll-calls-misused", {"IBV_WC_EX_WITH_QP_NUM"}},
      {"calls", "two_pollers", "concurrent-use", {"single-threaded CQ", "other thread entered"}},
      {"calls", "two_senders", "concurrent-use", {"thread domain"}},
      {"calls", "handle_destroyed", "ah-destroyed-in-flight", {"handle made", "WR posted"}},
      {"calls", "datagram_too_long", "limit-exceeded", {"4097 bytes"}},
      {"calls", "datagram_fenced", "flag-ignored", {"IBV_SEND_FENCE"}},
      {"calls", "write_solicited", "flag-ignored", {"IBV_SEND_SOLICITED"}},
      {"calls", "much_locked", "locked-memory", {"largest share is 4096 KiB"}},
  };
  return all;
}

void check_report(const Mistake& mistake, const Result& result) {
  const auto check = std::ranges::find(sim::kChecks, mistake.id, &sim::CheckInfo::id);
  REQUIRE(check != sim::kChecks.end());
  INFO(result);
  CHECK(result.printed((check->fails_run ? "finding " : "note ") + mistake.id + ": "));
  CHECK(result.printed(mistake.subject + ".c:"));
  for (const std::string& text : mistake.texts) CHECK_MESSAGE(result.printed(text), text);
  CHECK((result.status != 0) == check->fails_run);
}

void check_quiet(const Result& result) {
  INFO(result);
  CHECK(result.status == 0);
  CHECK(result.err.empty());
}

TEST_CASE("each mistake is named, whenever the device acts, and its near miss is not") {
  for (const Mistake& mistake : mistakes()) {
    for (const Words& options : {Words{"--check"}, Words{"--check", "--profile", "strict"}}) {
      const Result result = run(subject({mistake.subject, mistake.name}, options));
      check_report(mistake, result);
      CHECK_MESSAGE(result.status != 1, result);
      check_quiet(run(subject({mistake.subject, mistake.name, "nearly"}, options)));
    }
  }
}

TEST_CASE("--fail-on makes a finding of that note alone") {
  const Words program{"buffers", "receives_lost"};
  expect(subject(program, {"--fail-on", "receives-dwindle"}), 66, "finding receives-dwindle");
  expect(subject(program, {"--fail-on", "flag-ignored"}), 0, "note receives-dwindle");
}

TEST_CASE("only strict refuses to take a reply for the completion of a signaled SEND") {
  const Words wrong{"buffers", "reply_taken_for_completion"};
  const Words strict{"--check", "--profile", "strict"};
  check_report({wrong[0], wrong[1], "send-buffer-changed"}, run(subject(wrong, strict)));
  check_quiet(run(subject(wrong, {"--check"})));
  check_quiet(run(subject({wrong[0], wrong[1], "nearly"}, strict)));
}

TEST_CASE("a request may be built in the buffer of its reply, and sent inline") {
  check_quiet(run(subject({"buffers", "inline_request_in_receive"}, {"--check"})));
}

TEST_CASE("a posted buffer may change where no message lands, or by a peer's WRITE") {
  check_quiet(run(subject({"buffers", "receive_changed_by_others"}, {"--check"})));
}

TEST_CASE("a region keeps its pages with no --check too, and only where an adapter would") {
  for (const Mistake& mistake : mistakes()) {
    if (mistake.subject == "pinning")
      check_quiet(run(subject({"pinning", mistake.name}, taking("pin_pages"))));
  }
  expect(subject({"pinning", "discarded"}), 1, "not so: sent_from");
  check_quiet(run(subject({"pinning", "kept"}, {"--check"})));
}

TEST_CASE("a sleep in poll or epoll_wait that no event will end is named") {
  const std::array<Mistake, 2> sleeps{
      {{"calls", "poll_unarmed", "wait-unarmed", {"poll sleeps"}},
       {"calls", "epoll_with_completions", "wait-with-completions", {"epoll_wait sleeps"}}}};
  for (const Mistake& mistake : sleeps) {
    Process nearly(subject({"calls", mistake.name, "nearly"}, {"--check"}));
    Process wrong(subject({"calls", mistake.name}, {"--check"}),
                  {.timeout = std::chrono::seconds(30)});
    wrong.wait_for_output("fix: ");
    wrong.signal(SIGTERM);
    check_report(mistake, wrong.wait());
    check_quiet(nearly.wait());
  }
}

#ifdef HAS_ASAN_SUBJECT
TEST_CASE("AddressSanitizer catches a touch of what the device owns, at its line") {
  const auto sanitized = [](const Words& words) {
    return run(subject(words, {"--check"}), {.environment = {"ASAN_OPTIONS=detect_leaks=0"}});
  };
  for (const std::string name : {"receive_read", "shared_receive_written", "read_written"}) {
    const Result result = sanitized({"buffers_asan", name});
    INFO(result);
    CHECK(result.printed("use-after-poison"));
    CHECK(result.printed(" in " + name + " "));
  }
  for (const Mistake& mistake : mistakes()) {
    if (mistake.subject == "buffers")
      check_quiet(sanitized({"buffers_asan", mistake.name, "nearly"}));
  }
}
#endif

TEST_CASE("every finding is named by a test") {
  std::string tests;
  for (const auto& file : std::filesystem::recursive_directory_iterator(source_path("tests"))) {
    const auto kind = file.path().extension();
    if (kind == ".c" || kind == ".cpp") tests += read_file(file.path());
  }
  for (const sim::CheckInfo& check : sim::kChecks)
    CHECK_MESSAGE(tests.find(check.id) != std::string::npos, check.id);
}

}  // namespace
}  // namespace sv::test
