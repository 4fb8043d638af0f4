#include "tools/report/collect/held_threads.h"

#include <elfutils/libdwfl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "sim/os/system.h"

namespace sv::tools {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostFrames = 48;

// Unwinding needs only the tables that every program carries.
constexpr Dwfl_Callbacks kProcessCallbacks{.find_elf = dwfl_linux_proc_find_elf,
                                           .find_debuginfo = [](auto...) { return -1; }};

std::shared_ptr<Dwfl> open_process(pid_t thread) {
  std::shared_ptr<Dwfl> session(dwfl_begin(&kProcessCallbacks), dwfl_end);
  const bool is_open = session && dwfl_linux_proc_report(session.get(), thread) == 0 &&
                       dwfl_report_end(session.get(), nullptr, nullptr) == 0 &&
                       dwfl_linux_proc_attach(session.get(), thread, true) == 0;
  return is_open ? session : nullptr;
}

int add_frame(Dwfl_Frame* frame, void* argument) {
  auto& stack = *static_cast<std::vector<CodeAddress>*>(argument);
  Dwarf_Addr address = 0;
  bool was_interrupted = false;
  if (!dwfl_frame_pc(frame, &address, &was_interrupted)) return DWARF_CB_ABORT;
  Dwfl_Module* const module = dwfl_addrmodule(dwfl_thread_dwfl(dwfl_frame_thread(frame)), address);
  Dwarf_Addr bias = 0;
  if (module == nullptr || dwfl_module_getelf(module, &bias) == nullptr) return DWARF_CB_ABORT;
  const std::string path =
      dwfl_module_info(module, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
  stack.push_back({path.starts_with('/') ? path : "[vdso]", address - bias, !was_interrupted});
  return stack.size() < kMostFrames ? DWARF_CB_OK : DWARF_CB_ABORT;
}

}  // namespace

HeldThreads::HeldThreads(std::span<const Task> tasks) {
  for (const Task& task : tasks) {
    if (ptrace(PTRACE_SEIZE, task.id, nullptr, nullptr) == 0) seized_.insert(task.id);
  }
  await_stops(tasks);
}

HeldThreads::~HeldThreads() {
  for (const pid_t thread : seized_) ptrace(PTRACE_DETACH, thread, nullptr, nullptr);
}

// One that has ended, or sleeps in the kernel too deeply, never stops. An exit is left for the
// parent to see, which may be us.
void HeldThreads::await_stops(std::span<const Task> tasks) {
  std::set<pid_t> awaited;
  for (const Task& task : tasks) {
    if (ptrace(PTRACE_INTERRUPT, task.id, nullptr, nullptr) == 0) awaited.insert(task.id);
  }
  for (int tries = 0; tries < 1000 && !awaited.empty(); ++tries) {
    if (tries != 0) sim::os::sleep_for(1ms);
    std::erase_if(awaited, [&](pid_t thread) {
      siginfo_t info{};
      if (waitid(P_PID, thread, &info, WSTOPPED | WNOHANG | __WALL) != 0) return true;
      return info.si_pid == thread && stopped_.insert(thread).second;
    });
  }
}

void HeldThreads::run_briefly(std::span<const Task> tasks) {
  std::vector<Task> running;
  for (const Task& task : tasks) {
    if (stopped_.erase(task.id) == 0) continue;
    ptrace(PTRACE_CONT, task.id, nullptr, nullptr);
    running.push_back(task);
  }
  sim::os::sleep_for(2ms);
  await_stops(running);
}

std::vector<CodeAddress> HeldThreads::stack_of(const Task& task) {
  std::vector<CodeAddress> stack;
  if (!stopped_.contains(task.id)) return stack;
  std::shared_ptr<Dwfl>& session = processes_[task.process];
  if (!session) session = open_process(task.id);
  if (session) dwfl_getthread_frames(session.get(), task.id, add_frame, &stack);
  return stack;
}

}  // namespace sv::tools
