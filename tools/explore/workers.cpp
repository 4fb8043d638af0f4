#include "tools/explore/workers.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "sim/os/text.h"
#include "tools/cli/error.h"
#include "tools/report/formats/files.h"

namespace sv::tools {
namespace {

constexpr std::array kEndingSignals{SIGINT, SIGTERM, SIGHUP};
constexpr std::streamoff kOutputKept = 64 << 10;

// They are blocked and waited for, so none can slip in between a test and a sleep.
sigset_t watched_signals() {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGCHLD);
  for (const int number : kEndingSignals) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&set, number);
  }
  return set;
}

void mask_signals(int how) {
  const sigset_t set = watched_signals();
  sigprocmask(how, &set, nullptr);
}

std::string end_of_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  const std::streamoff size = std::clamp<std::streamoff>(file.tellg(), 0, kOutputKept);
  std::string text(size, '\0');
  file.seekg(-size, std::ios::end).read(text.data(), size);
  return text;
}

void redirect(int descriptor, const std::string& path, int flags) {
  const int opened = open(path.c_str(), flags, 0600);
  if (opened < 0 || dup2(opened, descriptor) < 0) throw system_error("cannot open " + path);
  if (opened != descriptor) close(opened);
}

}  // namespace

Workers::Workers(RunOptions common)
    : common_(std::move(common)),
      scratch_(std::filesystem::temp_directory_path() / "shadowverbs-explore-XXXXXX") {
  if (mkdtemp(scratch_.data()) == nullptr || chmod(scratch_.c_str(), S_IRWXU) != 0) {
    throw system_error("cannot make " + scratch_);
  }
  std::signal(SIGCHLD, SIG_DFL);
  mask_signals(SIG_BLOCK);
}

Workers::~Workers() {
  for (const auto& [child, tag] : children_) kill(child, SIGTERM);
  for (const auto& [child, tag] : children_) waitpid(child, nullptr, 0);
  std::error_code ignored;
  std::filesystem::remove_all(scratch_, ignored);
  mask_signals(SIG_UNBLOCK);
}

std::string Workers::file_of(pid_t child, const char* ending) const {
  return sim::concat(scratch_, "/", child, ending);
}

int Workers::work(const Trial& trial, const TrialOrders& orders) const {
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  mask_signals(SIG_UNBLOCK);
  const rlimit no_core_files{};
  setrlimit(RLIMIT_CORE, &no_core_files);
  redirect(STDIN_FILENO, "/dev/null", O_RDONLY);
  redirect(STDOUT_FILENO, file_of(getpid(), ".log"), O_WRONLY | O_CREAT | O_APPEND);
  dup2(STDOUT_FILENO, STDERR_FILENO);

  RunOptions options = common_;
  options.trace = trial.trace;
  options.timeout = orders.timeout;
  options.repeat = "";
  options.is_trial = true;
  // A side that is left waiting by the other's clean exit must be stopped before time is up.
  options.pair.client_grace = std::chrono::milliseconds(500);
  options.report.sites = orders.learn_sites;
  const std::string report = file_of(getpid(), ".json");
  if (orders.log_events) {
    options.report.reports = {report};
  } else {
    options.report.summary = report;
  }
  const int status = run(options);
  // If the search has been killed, the last of its trials clears up.
  if (getppid() != parent_) {
    std::error_code ignored;
    for (const char* ending : {".log", ".json"})
      std::filesystem::remove(file_of(getpid(), ending), ignored);
    std::filesystem::remove(scratch_, ignored);
  }
  return status;
}

void Workers::start(size_t tag, const Trial& trial, const TrialOrders& orders) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child < 0) throw system_error("cannot start a trial");
  if (child != 0) {
    children_[child] = tag;
    return;
  }
  try {
    _exit(work(trial, orders));
  } catch (const std::exception& failure) {
    std::fputs(failure.what(), stderr);
    const auto* const error = dynamic_cast<const Error*>(&failure);
    _exit(error != nullptr ? error->status() : kExitOwnError);
  }
}

Workers::Finished Workers::wait() {
  const sigset_t watched = watched_signals();
  int status = 0;
  pid_t child = 0;
  // After Ctrl-C a trial ends too, and must not be judged: so signals are looked at last.
  for (bool is_settled = false; !is_settled;) {
    if (!children_.contains(child)) child = waitpid(-1, &status, WNOHANG);
    const timespec patience{child > 0 ? 0 : 1, 0};
    const int number = sigtimedwait(&watched, nullptr, &patience);
    if (number > 0 && number != SIGCHLD) {
      children_.erase(child);
      throw Interrupted{number};
    }
    is_settled = number < 0 && children_.contains(child);
  }

  Finished finished{children_.extract(child).mapped(), {{}, end_of_file(file_of(child, ".log"))}};
  std::filesystem::remove(file_of(child, ".log"));
  const std::string report = file_of(child, ".json");
  if (!std::filesystem::exists(report)) {
    const std::string& reason = finished.result.output;
    throw Error(reason.empty() ? "a trial was killed" : reason,
                WIFEXITED(status) ? WEXITSTATUS(status) : kExitOwnError);
  }
  finished.result.report = load_report(report);
  std::filesystem::remove(report);
  return finished;
}

TrialResult Workers::run_alone(const Trial& trial, const TrialOrders& orders) {
  start(0, trial, orders);
  return wait().result;
}

}  // namespace sv::tools
