#include "provider/checks/forks.h"

#include <pthread.h>
#include <unistd.h>

#include "provider/abi/library.h"
#include "sim/log/notes.h"
#include "sim/os/text.h"
#include "sim/service/lifetime.h"

namespace sv::provider {
namespace {

std::atomic<uint32_t> exposed_regions;
std::atomic<sim::ProcessId> owner;

void before_fork() try {
  const uint32_t count = exposed_regions;
  if (count == 0) return;
  note(sim::own_fabric(),
       {.kind = sim::NoteKind::finding,
        .owner = owner,
        .with_stack = true,
        .check = sim::Check::fork_unprepared},
       sim::concat("the process forks with ", sim::counted(count, "region"),
                   " registered and no ibv_fork_init, on a kernel that needs it"));
} catch (const std::exception&) {
  // Out of memory; the fork goes on.
}

}  // namespace

std::shared_ptr<void> watch_forks(sim::Process& process, const sim::Behaviour& behaviour) {
  if (behaviour.copy_on_fork || !process.fabric().records(sim::Recording::checks)) return nullptr;
  const auto is_prepared = abi::library().is_fork_initialized;
  if (is_prepared == nullptr || is_prepared() != 0) return nullptr;
  [[maybe_unused]] static const int registered =
      pthread_atfork(before_fork, nullptr, [] { exposed_regions = 0; });
  owner = process.id();
  ++exposed_regions;
  return {nullptr, [pid = getpid()](void*) { exposed_regions -= pid == getpid() ? 1 : 0; }};
}

}  // namespace sv::provider
