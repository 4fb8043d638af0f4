#include "provider/checks/finding.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "sim/os/system.h"

namespace sv::provider {

void report_here(sim::Process& process, sim::Check check, uint32_t qp, std::string_view text,
                 const std::array<sim::Related, 2>& related) {
  sim::note(process.fabric(),
            {.kind = sim::NoteKind::finding,
             .owner = process.id(),
             .qp = qp,
             .with_stack = true,
             .check = check,
             .related = related},
            text);
}

void report_at(sim::Process& process, sim::Check check, uint32_t qp, sim::Frame site,
               std::string_view text, const std::array<sim::Related, 2>& related) {
  sim::note(process.fabric(),
            {.kind = sim::NoteKind::finding,
             .owner = process.id(),
             .qp = qp,
             .check = check,
             .site = site,
             .related = related},
            text);
}

sim::Duration benefit_of_doubt() {
  // The folder has two links of its own, one for the caller and one for the service thread.
  constexpr nlink_t kAlone = 4;
  struct stat status {};
  sim::os::call(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &status, 0);
  return std::chrono::seconds(status.st_nlink == kAlone ? 0 : 1);
}

}  // namespace sv::provider
