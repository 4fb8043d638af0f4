#include "support/process.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ostream>
#include <system_error>

#include "support/files.h"

namespace sv::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr uid_t kNobody = 65534;

// A file, unlike a pipe, never makes the command wait for the test to read.
int memory_file(std::string_view contents = {}) {
  const int file = memfd_create("test", MFD_CLOEXEC);
  if (file < 0 || pwrite(file, contents.data(), contents.size(), 0) < 0 ||
      fcntl(file, F_SETFL, O_APPEND) != 0) {
    throw std::system_error(errno, std::generic_category(), "memfd");
  }
  return file;
}

std::string contents_of(int file) { return read_file("/proc/self/fd/" + std::to_string(file)); }

void drop_privileges() {
  if (geteuid() != 0 || setgroups(0, nullptr) != 0 || setresgid(kNobody, kNobody, 0) != 0) return;
  if (setresuid(kNobody, kNobody, 0) != 0) return;
  const uid_t id = access(shadowverbs_path().c_str(), X_OK) == 0 ? kNobody : 0;
  if (setresgid(id, id, id) != 0 || setresuid(id, id, id) != 0) _exit(126);
}

[[noreturn]] void become(Words command, const Launch& launch) {
  setpgid(0, 0);
  for (const std::string& setting : launch.environment) {
    const size_t equals = setting.find('=');
    if (equals == std::string::npos) {
      unsetenv(setting.c_str());
    } else {
      setenv(setting.substr(0, equals).c_str(), setting.c_str() + equals + 1, 1);
    }
  }
  if (launch.unprivileged) drop_privileges();
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  if (launch.folder.empty() || chdir(launch.folder.c_str()) == 0) {
    execvp(arguments[0], arguments.data());
  }
  std::perror(arguments[0]);
  _exit(127);
}

}  // namespace

bool Result::printed(std::string_view text) const {
  return out.find(text) != std::string::npos || err.find(text) != std::string::npos;
}

std::ostream& operator<<(std::ostream& stream, const Result& result) {
  return stream << result.command << "\nstatus " << result.status
                << (result.timed_out ? " (timed out)" : "") << "\nstdout:\n"
                << result.out << "stderr:\n"
                << result.err;
}

Process::Process(const Words& command, const Launch& launch)
    : deadline_(Clock::now() + launch.timeout), out_(memory_file()), err_(memory_file()) {
  for (const std::string& word : command) command_ += word + " ";
  const int input = memory_file(launch.input);
  pid_ = fork();
  if (pid_ < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (pid_ == 0) {
    dup2(input, STDIN_FILENO);
    dup2(out_, STDOUT_FILENO);
    dup2(err_, STDERR_FILENO);
    become(command, launch);
  }
  setpgid(pid_, pid_);
  close(input);
}

Process::~Process() {
  deadline_ = Clock::now();
  wait();
  close(out_);
  close(err_);
}

bool Process::running() const {
  siginfo_t info{};
  return !result_ && waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
         info.si_pid == 0;
}

void Process::signal(int number) const {
  if (!result_) kill(pid_, number);
}

Result Process::so_far() const {
  return {.command = command_, .out = contents_of(out_), .err = contents_of(err_)};
}

bool Process::wait_until(const std::function<bool()>& condition) const {
  while (running() && Clock::now() < deadline_) {
    if (condition()) return true;
    usleep(3000);
  }
  return condition();
}

bool Process::wait_for_output(std::string_view text) const {
  return wait_until([&] { return so_far().printed(text); });
}

Result Process::wait() {
  if (result_) return *result_;
  const auto ended = [&] { return !running(); };
  const bool timed_out = !wait_until(ended);
  if (timed_out) {
    // A polite signal first, so that `shadowverbs run` can say what was stuck and clean up.
    kill(-pid_, SIGTERM);
    deadline_ = Clock::now() + std::chrono::seconds(2);
    wait_until(ended);
  }
  kill(-pid_, SIGKILL);
  int status = 0;
  waitpid(pid_, &status, 0);
  result_ = so_far();
  result_->timed_out = timed_out;
  result_->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  if (timed_out && result_->status == 0) result_->status = 128 + SIGTERM;
  return *result_;
}

Result run(const Words& command, const Launch& launch) { return Process(command, launch).wait(); }

Words shadowverbs(const Words& arguments) {
  Words words{shadowverbs_path()};
  words.insert(words.end(), arguments.begin(), arguments.end());
  return words;
}

Words on_device(const Words& command, const Words& options) {
  Words words = shadowverbs({"run"});
  words.insert(words.end(), options.begin(), options.end());
  words.emplace_back("--");
  words.insert(words.end(), command.begin(), command.end());
  return words;
}

bool is_installed(const std::string& program) {
  return run({"sh", "-c", "command -v \"$1\"", "sh", program}).status == 0;
}

}  // namespace sv::test
