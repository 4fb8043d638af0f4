#include "sim/process/process.h"

#include <sys/prctl.h>

#include <csignal>

#include "sim/device/aftercare.h"
#include "sim/device/qp_errors.h"
#include "sim/fabric/reaper.h"
#include "sim/faults/actions.h"
#include "sim/os/error.h"
#include "sim/os/sanitizer.h"
#include "sim/process/tenancy.h"
#include "sim/process/visit.h"

namespace sv::sim {
namespace {

// Never destroyed: the service thread runs on while the program's destructors do.
struct Globals {
  std::mutex mutex;
  std::unique_ptr<Fabric> fabric;
  std::weak_ptr<Process> process;
  Process* latest = nullptr;
  std::unique_lock<std::mutex> service_paused;  // during a fork
};

Globals& globals() {
  static auto* const instance = new Globals;
  return *instance;
}

Fabric& open_fabric(Globals& state) {
  if (state.fabric) return *state.fabric;
  const char* folder = getenv(kFabricVariable);
  if (folder == nullptr) refuse(ENODEV, kFabricVariable, " is not set: use `shadowverbs run`");
  state.fabric = Fabric::open(folder);
  return *state.fabric;
}

// A new thread starts with its maker's mask, and must never take the program's signals.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }

 private:
  sigset_t saved_{};
};

}  // namespace

Fabric& own_fabric() {
  const std::lock_guard lock(globals().mutex);
  return open_fabric(globals());
}

Process::Process(Fabric& fabric, ProcessId id)
    : fabric_(fabric),
      id_(id),
      arena_(fabric, id),
      timers_(fabric, id),
      doorbells_(fabric, timers_),
      numbers_(arena_, id),
      keys_(arena_, id),
      peers_(fabric, id),
      rules_(fabric),
      orders_(fabric, id) {}

// A child gets no service thread, so that must not be inside an allocator: not every one, ASan's
// for instance, frees its locks at a fork. The wait is short, as the forking thread may be in its
// way.
void Process::before_fork() {
  constexpr Duration kPatience = std::chrono::milliseconds(200);
  Globals& state = globals();
  state.mutex.lock();
  if (state.latest == nullptr) return;
  state.service_paused = std::unique_lock(state.latest->serving_, std::defer_lock);
  const Time give_up = os::monotonic_time() + kPatience;
  while (!state.service_paused.try_lock() && os::monotonic_time() < give_up) {
    os::sleep_for(std::chrono::microseconds(50));
  }
}

void Process::after_fork() {
  globals().service_paused = {};
  globals().mutex.unlock();
}

std::shared_ptr<Process> Process::current() {
  [[maybe_unused]] static const int registered = pthread_atfork(before_fork, after_fork, [] {
    Globals& state = globals();
    if (state.latest != nullptr) state.latest->inherited_ = true;
    state.latest = nullptr;
    state.process.reset();
    after_fork();
  });
  const std::lock_guard lock(globals().mutex);
  if (auto process = globals().process.lock()) return process;
  return start();
}

std::shared_ptr<Process> Process::start() {
  Fabric& fabric = open_fabric(globals());
  if (Time unset{}; fabric.header().first_open.compare_exchange_strong(unset, fabric.now())) {
    tend_impairments(fabric);
  }
  const os::UntrackedAllocations handed_to_the_thread;
  std::promise<Process*> started;
  std::future<Process*> result = started.get_future();
  std::thread thread;
  try {
    const SignalsBlocked blocked;
    thread = std::thread(live, std::move(started));
    Process* process = result.get();
    process->thread_ = std::move(thread);
    globals().latest = process;
  } catch (const std::system_error& error) {
    refuse(EAGAIN, "cannot start the device's thread: ", error.what());
  } catch (...) {
    if (thread.joinable()) thread.join();
    throw;
  }
  std::shared_ptr<Process> process(globals().latest, end);
  globals().process = process;
  return process;
}

void Process::live(std::promise<Process*> started) {
  pthread_setname_np(pthread_self(), "shadowverbs");
  // A forked child lacks this thread's stack, and would take what only that points to for lost.
  const os::UntrackedAllocations of_this_thread;
  Fabric& fabric = *globals().fabric;
  std::unique_ptr<Process> process;
  try {
    process.reset(new Process(fabric, move_in(fabric)));
  } catch (...) {
    return started.set_exception(std::current_exception());
  }
  started.set_value(process.get());
  process->serve();
  const ProcessId id = process->id_;
  process.reset();
  move_out(fabric, id);
}

// The service thread deletes the object, since it may itself be the one to drop the last pointer.
void Process::end(Process* process) {
  if (process->inherited_) return;
  {
    const std::lock_guard lock(globals().mutex);
    if (globals().latest == process) globals().latest = nullptr;
  }
  std::thread thread = std::move(process->thread_);
  Fabric& fabric = process->fabric_;
  const ProcessId id = process->id_;
  process->stopping_ = true;
  fabric.wake(id);
  if (thread.get_id() == std::this_thread::get_id()) return thread.detach();
  int cancellable = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
  thread.join();
  pthread_setcancelstate(cancellable, nullptr);
}

void Process::serve() {
  os::call(SYS_prctl, PR_SET_TIMERSLACK, 1000, 0, 0, 0);
  ProcessRecord& shared = record();
  Time next_tick{};
  std::optional<uint32_t> attended;
  while (true) {
    const uint32_t wakeup = shared.wakeups;
    if (stopping_) return;
    const bool is_tick = os::monotonic_time() >= next_tick;
    if (is_tick) next_tick = os::monotonic_time() + kTick;
    try {
      const std::lock_guard lock(serving_);
      if (is_tick) tidy();
      timers_.run_due();
      if (is_tick || attended != wakeup) attend();
    } catch (const std::exception&) {
      // Out of memory; the next tick tries again.
    }
    attended = wakeup;
    const bool is_virtual = fabric_.config().virtual_clock;
    const Time deadline = timers_.plan_sleep(is_virtual ? kNever : next_tick);
    if (deadline <= fabric_.now()) continue;
    shared.served = wakeup;
    os::wake_all(shared.served);
    os::wait_on(shared.wakeups, wakeup, (is_virtual ? next_tick : deadline) - os::monotonic_time());
  }
}

void Process::attend() {
  peers_.answer_requests();
  if (const Time due = tend_impairments(fabric_); due != std::exchange(rules_due_, due)) {
    if (due != kNever) timers_.at(due, [this] { fabric_.wake(id_); });
  }

  std::unique_lock lock(hooks_mutex_);
  std::erase_if(hooks_, [](const auto& hook) { return hook.expired(); });
  const auto hooks = hooks_;
  lock.unlock();

  orders_.read([this](const Rule& rule, uint32_t) { return obey_order(*this, rule); });
  for (uint32_t device = 0; device < fabric_.config().device_count; ++device) {
    if (!fabric_.is_fatal(device) || failed_devices_[device]) continue;
    failed_devices_[device] = true;
    fail_own_qps(*this, device);
  }
  for (const auto& weak : hooks) {
    if (const auto hook = weak.lock()) (*hook)();
  }
}

void Process::tidy() {
  const bool had_dead_visitors = evict_dead_visitors(fabric_, id_);
  if (record().needs_care.exchange(false) || had_dead_visitors) look_after_qps(*this);
  arena_.lift_quarantine([&] { return has_stopped_visitor(fabric_, id_); });
  peers_.forget_dead();
  reap_dead(fabric_);

  crowding_.measure(fabric_);
}

std::shared_ptr<Process::Hook> Process::add_hook(Hook hook) {
  auto kept = std::make_shared<Hook>(std::move(hook));
  const std::lock_guard lock(hooks_mutex_);
  hooks_.push_back(kept);
  return kept;
}

void Process::quiesce() { see_visitors_out(fabric_, id_, arena_); }

void Process::drive() {
  if (doorbells_.pending()) doorbells_.ring_all();
  // On a virtual clock only the service thread runs timers, so that their order is fixed.
  if (timers_.next() != kNever && !fabric_.config().virtual_clock) timers_.run_due();
}

}  // namespace sv::sim
