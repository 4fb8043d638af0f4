#include "tools/report/collect/tasks.h"

#include <filesystem>
#include <sstream>

#include "sim/os/system.h"
#include "sim/os/text.h"

namespace sv::tools {
namespace {

std::string field(const std::string& status, const std::string& name) {
  const size_t start = ("\n" + status).find("\n" + name + ":\t");
  if (start == std::string::npos) return "";
  const size_t value = start + name.size() + 2;
  return status.substr(value, status.find('\n', value) - value);
}

uint64_t number(const std::string& text, int base) {
  return std::strtoull(text.c_str(), nullptr, base);
}

}  // namespace

// A shell waits for its jobs in sigsuspend.
bool Task::waits_for_child() const {
  return call == SYS_wait4 || call == SYS_waitid ||
         (call == SYS_rt_sigsuspend &&
          !sim::os::read_file(sim::concat("/proc/", process, "/task/", id, "/children"))
               .value_or("")
               .empty());
}

std::vector<Task> tasks_of(pid_t process) {
  namespace fs = std::filesystem;
  std::vector<Task> tasks;
  std::error_code failure;
  fs::directory_iterator next(sim::concat("/proc/", process, "/task"), failure);
  for (; next != fs::directory_iterator(); next.increment(failure)) {
    const std::string status = sim::os::read_file(next->path() / "status").value_or("");
    Task task{.process = process,
              .id = static_cast<pid_t>(number(next->path().filename(), 10)),
              .name = field(status, "Name"),
              .state = field(status, "State").c_str()[0],
              .sleeps = number(field(status, "voluntary_ctxt_switches"), 10),
              .signals = number(field(status, "SigCgt"), 16) | number(field(status, "SigBlk"), 16)};
    if (task.state == 0 || task.state == 'Z' || task.state == 'X') continue;
    std::istringstream words(sim::os::read_file(next->path() / "syscall").value_or(""));
    if (!(words >> task.call)) task.call = Task::kNoCall;
    for (uint64_t& argument : task.arguments) words >> std::hex >> argument;
    tasks.push_back(std::move(task));
  }
  return tasks;
}

}  // namespace sv::tools
