#include "sim/service/lifetime.h"

#include <future>
#include <thread>

#include "sim/fabric/host_files.h"
#include "sim/faults/impairments.h"
#include "sim/log/crash_handlers.h"
#include "sim/log/endings.h"
#include "sim/os/error.h"
#include "sim/os/sanitizer.h"
#include "sim/os/system.h"
#include "sim/process/registration.h"
#include "sim/service/service.h"

namespace sv::sim {
namespace {

// Never destroyed: the service thread runs on while the program's destructors do.
struct Globals {
  std::mutex mutex;
  std::atomic<const char*> remembered_folder = nullptr;
  std::unique_ptr<Fabric> fabric;
  std::weak_ptr<Process> process;
  Service* latest = nullptr;
  std::unique_lock<std::mutex> service_paused;  // during a fork
};

Globals& globals() {
  static auto* const instance = new Globals;
  return *instance;
}

Fabric& open_fabric(Globals& state) {
  if (state.fabric) return *state.fabric;
  const std::string_view remembered =
      state.remembered_folder != nullptr ? state.remembered_folder.load() : "";
  const size_t last_name = std::min(remembered.rfind('/'), remembered.size());
  const size_t mark =
      remembered.substr(last_name).starts_with(kHostMark) ? last_name : remembered.size();
  const char* const named = getenv(kFabricVariable);
  const std::string folder(named != nullptr ? named : remembered.substr(0, mark));
  if (folder.empty()) refuse(ENODEV, kFabricVariable, " is not set: use `shadowverbs run`");
  auto fabric = Fabric::open(folder);
  if (fabric->is_cluster()) {
    const std::string_view name =
        remembered.substr(std::min(mark + kHostMark.size(), remembered.size()));
    const auto host = name.empty() ? std::nullopt : fabric->find_host(name);
    if (!host) refuse(ENODEV, kHostVariable, " names no host of the fabric: use `shadowverbs on`");
    fabric->settle_on(*host);
  }
  state.fabric = std::move(fabric);
  return *state.fabric;
}

// A child gets no service thread, so that must not be inside an allocator: not every one, ASan's
// for instance, frees its locks at a fork. The wait is short, as the forking thread may be in its
// way.
void before_fork() {
  constexpr Duration kPatience = std::chrono::milliseconds(200);
  Globals& state = globals();
  state.mutex.lock();
  if (state.latest == nullptr) return;
  state.service_paused = std::unique_lock(state.latest->working(), std::defer_lock);
  const Time give_up = os::monotonic_time() + kPatience;
  while (!state.service_paused.try_lock() && os::monotonic_time() < give_up) {
    os::sleep_for(std::chrono::microseconds(50));
  }
}

void after_fork() {
  globals().service_paused = {};
  globals().mutex.unlock();
}

struct Running {
  Service service;
  std::thread thread;
};

void live(std::promise<Running*> started) {
  pthread_setname_np(pthread_self(), "shadowverbs");
  // A forked child lacks this thread's stack, and would take what only that points to for lost.
  const os::UntrackedAllocations of_this_thread;
  Fabric& fabric = *globals().fabric;
  std::unique_ptr<Running> running;
  try {
    running.reset(new Running{.service{fabric, register_process(fabric)}});
  } catch (...) {
    return started.set_exception(std::current_exception());
  }
  started.set_value(running.get());
  running->service.run();
  const ProcessId id = running->service.process().id();
  running.reset();
  unregister_process(fabric, id);
}

// The service thread deletes the object, since it may itself be the one to drop the last pointer.
void end(Running* running) {
  if (running->service.process().is_inherited()) return;
  {
    const std::lock_guard lock(globals().mutex);
    if (globals().latest == &running->service) globals().latest = nullptr;
  }
  std::thread thread = std::move(running->thread);
  running->service.stop();
  if (thread.get_id() == std::this_thread::get_id()) return thread.detach();
  const os::Uncancellable uncancellable;
  thread.join();
}

std::shared_ptr<Process> start() {
  Fabric& fabric = open_fabric(globals());
  if (Time unset{}; fabric.header().first_open.compare_exchange_strong(unset, fabric.now())) {
    tend_impairments(fabric);
  }
  const os::UntrackedAllocations handed_to_the_thread;
  std::promise<Running*> started;
  std::future<Running*> result = started.get_future();
  std::thread thread;
  Running* running = nullptr;
  try {
    // A new thread starts with its maker's mask, and must never take the program's signals.
    const os::SignalsBlocked blocked;
    thread = std::thread(live, std::move(started));
    running = result.get();
  } catch (const std::system_error& error) {
    refuse(EAGAIN, "cannot start the device's thread: ", error.what());
  } catch (...) {
    if (thread.joinable()) thread.join();
    throw;
  }
  running->thread = std::move(thread);
  std::shared_ptr<Process> process(std::shared_ptr<Running>(running, end),
                                   &running->service.process());
  globals().latest = &running->service;
  globals().process = process;
  note_endings(fabric);
  install_crash_handlers(fabric);
  return process;
}

}  // namespace

Fabric& own_fabric() {
  const std::lock_guard lock(globals().mutex);
  return open_fabric(globals());
}

void remember_fabric(const char* folder) { globals().remembered_folder = folder; }

std::shared_ptr<Process> current_process() {
  [[maybe_unused]] static const int registered = pthread_atfork(before_fork, after_fork, [] {
    Globals& state = globals();
    if (state.latest != nullptr) state.latest->process().mark_inherited();
    state.latest = nullptr;
    state.process.reset();
    after_fork();
  });
  const std::lock_guard lock(globals().mutex);
  if (auto process = globals().process.lock()) return process;
  return start();
}

}  // namespace sv::sim
