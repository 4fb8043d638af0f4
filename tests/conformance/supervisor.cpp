// Names the tests that are skipped, and ends one that hangs.
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "conformance.h"

namespace sv::conformance {
namespace {

constexpr unsigned kQuickLimitSeconds = 60;
constexpr unsigned kSlowLimitSeconds = 300;

const char* current_test = "";

// doctest answers SIGABRT with the test's name and place.
void end_hung_test(int /*signal*/) {
  constexpr char kMessage[] = "The test ran out of time.\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage, sizeof kMessage - 1);
  std::abort();
}

struct Supervisor : doctest::IReporter {
  explicit Supervisor(const doctest::ContextOptions& /*options*/) {}

  void test_case_start(const doctest::TestCaseData& test) override {
    current_test = test.m_name;
    std::signal(SIGALRM, end_hung_test);
    alarm(std::strcmp(test.m_test_suite, "slow") == 0 ? kSlowLimitSeconds : kQuickLimitSeconds);
  }
  void test_case_end(const doctest::CurrentTestCaseStats&) override { alarm(0); }

  void report_query(const doctest::QueryData&) override {}
  void test_run_start() override {}
  void test_run_end(const doctest::TestRunStats&) override {}
  void test_case_reenter(const doctest::TestCaseData&) override {}
  void test_case_exception(const doctest::TestCaseException&) override {}
  void subcase_start(const doctest::SubcaseSignature&) override {}
  void subcase_end() override {}
  void log_assert(const doctest::AssertData&) override {}
  void log_message(const doctest::MessageData&) override {}
  void test_case_skipped(const doctest::TestCaseData&) override {}
};

REGISTER_LISTENER("supervisor", 1, Supervisor);

}  // namespace

void report_skip(const char* missing) {
  std::fprintf(stderr, "SKIPPED \"%s\": needs %s\n", current_test, missing);
}

}  // namespace sv::conformance
