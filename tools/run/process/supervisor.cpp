#include "tools/run/process/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>

#include "tools/cli/error.h"
#include "tools/run/process/descendants.h"
#include "tools/run/process/program.h"

namespace sv::tools {
namespace {

using namespace std::chrono_literals;
using sim::os::Descriptor;

constexpr auto kTick = 50ms;
constexpr auto kTimeToEnd = 2s;

// The child's standard descriptors. One that is not set is inherited.
using Redirections = std::array<Descriptor, 3>;

// As under nohup. It is still passed on, since a command may have a handler for it.
bool is_ignored(int signal) {
  struct sigaction action {};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

}  // namespace

Supervisor::Supervisor(Signals& signals, Plan plan) : signals_(signals), plan_(std::move(plan)) {
  // Orphans come to us, so that they can be found and stopped.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  if (has_children()) inherited_ = descendants_of(getpid());
  inherited_.push_back(witness_.emplace().pid());
}

Supervisor::~Supervisor() {
  plan_.on_tick = [] {};
  if (std::ranges::any_of(children_, [](const Child& child) { return !child.status; })) stop_all();
  finish_output();
  prctl(PR_SET_CHILD_SUBREAPER, 0);
}

// The witness is of another kind, which waitid() does not count.
bool Supervisor::has_children() const {
  siginfo_t ended{};
  return waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) == 0;
}

const Child& Supervisor::start(const std::vector<std::string>& words, const Start& how) {
  Redirections redirections;
  if (!how.reads_input) redirections[STDIN_FILENO] = sim::os::open("/dev/null", O_RDONLY);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    if (how.label.empty()) break;
    redirections[stream] = streams_.emplace_back(how.label, stream, outlet_).take_input();
  }
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw system_error("cannot make a pipe");
  const Descriptor failure_reader(ends[0]);
  Descriptor failure_writer(ends[1]);

  const pid_t pid = fork();
  if (pid < 0) throw system_error("cannot start " + words[0]);
  if (pid == 0) {
    signals_.restore();
    // Its output needs us, and no one else knows of it.
    if (!how.label.empty()) prctl(PR_SET_PDEATHSIG, SIGTERM);
    for (size_t target = 0; target < redirections.size(); ++target) {
      if (redirections[target]) dup2(redirections[target].get(), static_cast<int>(target));
    }
    const int failure = become(words, plan_.environment);
    sim::os::call(SYS_write, failure_writer.get(), &failure, sizeof failure);
    _exit(kExitCannotExecute);
  }
  failure_writer = {};
  int failure = 0;
  if (read(failure_reader.get(), &failure, sizeof failure) <= 0) {
    return children_.emplace_back(Child{.pid = pid});
  }
  waitpid(pid, nullptr, 0);
  throw failure_to_run(words[0], failure);
}

bool Supervisor::wait_until(const std::function<bool()>& condition, std::optional<Duration> limit) {
  Duration waited{};
  while (!condition()) {
    const Clock::time_point now = Clock::now();
    watch_the_time();
    if (timed_out_ || (limit && waited >= *limit)) return false;
    serve(std::clamp<Duration>(waited / 4, 2ms, kTick));
    // When the machine stalls, the children have not had that time either.
    waited += std::min<Duration>(Clock::now() - now, 2 * kTick);
  }
  return true;
}

void Supervisor::watch_the_time() {
  if (timed_out_) return;
  const Clock::time_point now = Clock::now();
  const bool is_late = plan_.timeout && now - started_ >= *plan_.timeout;
  if (!is_late && (!plan_.is_deadlocked || now - last_look_ < 2 * kTick)) return;
  last_look_ = now;
  const std::vector<pid_t> tree = processes();
  if (!is_late && !plan_.is_deadlocked(tree)) return;
  timed_out_ = true;
  outlet_.abandon_stalled();
  plan_.on_timeout(tree, !is_late);
}

// A slow reader loses nothing, unless we have been told to end.
void Supervisor::finish_output() {
  while (true) {
    if (timed_out_ || last_signal_ != 0) outlet_.abandon_stalled();
    if (!outlet_.is_backed_up()) break;
    serve(kTick);
    timed_out_ = timed_out_ || (plan_.timeout && Clock::now() - started_ >= *plan_.timeout);
  }
  if (streams_.empty()) return;
  for (LabelledStream& stream : streams_) stream.finish();
  streams_.clear();
  finish_output();
}

void Supervisor::stop_all() {
  reap();
  plan_.on_stop();
  for (Child& child : children_) child.was_stopped = child.was_stopped || !child.status;
  signal_all(SIGTERM);
  signal_all(SIGCONT);
  const Clock::time_point began = Clock::now();
  // One that we may not signal, or that the kernel cannot wake, is left behind in the end.
  for (Duration waited{}; waited < 5 * kTimeToEnd; waited = Clock::now() - began) {
    if (!signal_all(waited < kTimeToEnd ? 0 : SIGKILL)) break;
    serve(5ms);
  }
  reap();
  finish_output();
}

std::vector<pid_t> Supervisor::processes() const {
  return has_children() ? descendants_of(getpid(), inherited_) : std::vector<pid_t>();
}

// False if none is left.
bool Supervisor::signal_all(int number) {
  std::vector<pid_t> all = processes();
  for (const Child& child : children_) {
    if (!child.status && std::ranges::count(all, child.pid) == 0) all.push_back(child.pid);
  }
  for (const pid_t pid : all) kill(pid, number);
  return !all.empty();
}

void Supervisor::pass_on_signals() {
  while (const auto arrival = signals_.next()) {
    const int number = arrival->number;
    if (number == SIGCHLD || number == SIGPIPE) continue;
    if (number != SIGUSR1 && number != SIGUSR2 && !is_ignored(number)) last_signal_ = number;
    const bool went_to_group = (witness_ && witness_->has_had(number)) || arrival->is_from_terminal;
    for (const Child& child : children_) {
      if (!child.status && (!went_to_group || getpgid(child.pid) != getpgrp()))
        kill(child.pid, number);
    }
  }
}

void Supervisor::serve(Duration pause) {
  std::vector<pollfd> watched{{signals_.descriptor(), POLLIN}, {outlet_.awaited(), POLLOUT}};
  for (const LabelledStream& stream : streams_) watched.push_back({stream.awaited(), POLLIN});
  poll(watched.data(), watched.size(), static_cast<int>(pause / 1ms));

  pass_on_signals();
  reap();
  outlet_.flush();
  for (LabelledStream& stream : streams_) stream.copy_available();
  if (Clock::now() - last_tick_ < kTick || !is_writable(STDERR_FILENO)) return;
  last_tick_ = Clock::now();
  plan_.on_tick();
}

void Supervisor::reap() {
  int status = 0;
  for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
    // It was too deep in the kernel to stop when its stack was wanted.
    if (WIFSTOPPED(status) && ptrace(PTRACE_DETACH, pid, nullptr, nullptr) == 0) continue;
    for (Child& child : children_) {
      if (child.pid != pid || child.status) continue;
      child.status = WIFSIGNALED(status) ? kExitSignalBase + WTERMSIG(status) : WEXITSTATUS(status);
    }
  }
}

}  // namespace sv::tools
