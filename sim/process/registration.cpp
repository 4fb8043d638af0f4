#include "sim/process/registration.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "sim/fabric/reaper.h"
#include "sim/fabric/wire.h"
#include "sim/log/lives.h"
#include "sim/os/error.h"
#include "sim/os/hash.h"
#include "sim/os/system.h"

namespace sv::sim {
namespace {

// What stays the same when a process closes its last device and opens another.
struct Self {
  pid_t pid = 0;
  uint32_t order = 0;
  uint64_t guard_address = 0;
};

// Far below where mmap is handing out addresses, at a random distance, and not inherited.
uint64_t map_guard_page() {
  const auto page = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  const auto map = [&](uint64_t hint) {
    return mmap(reinterpret_cast<void*>(hint), page, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  };
  void* nearby = map(0);
  munmap(nearby, page);
  const uint64_t distance = (uint64_t{32} << 30) + os::random_bits() % (uint64_t{128} << 30);
  void* guard = map((reinterpret_cast<uint64_t>(nearby) - distance) / page * page);
  if (guard == MAP_FAILED) refuse(ENOMEM, "cannot map a page: ", os::describe(errno));
  madvise(guard, page, MADV_DONTFORK);
  return reinterpret_cast<uint64_t>(guard);
}

uint64_t pid_namespace() {
  struct stat status {};
  os::call(SYS_newfstatat, AT_FDCWD, "/proc/self/ns/pid", &status, 0);
  return status.st_ino;
}

// Yama lets only ancestors reach a process's memory. This adds the other descendants of the
// command that made the fabric, and nobody else.
void admit_siblings(const Fabric& fabric) {
  if (os::read_file("/proc/sys/kernel/yama/ptrace_scope") != "1\n") return;
  pid_t ancestor = getppid();
  for (int depth = 0; depth < 64 && ancestor > 1; ++depth) {
    if (ancestor == fabric.header().supervisor) {
      os::call(SYS_prctl, PR_SET_PTRACER, ancestor, 0, 0, 0);
      return;
    }
    const std::string status = os::read_file(concat("/proc/", ancestor, "/status")).value_or("");
    const size_t field = status.find("\nPPid:");
    if (field == std::string::npos) return;
    ancestor = static_cast<pid_t>(std::strtol(status.c_str() + field + 6, nullptr, 10));
  }
}

const Self& describe_self(Fabric& fabric) {
  static Self self;
  if (self.pid != getpid()) {
    self = {getpid(), ++fabric.header().process_orders, map_guard_page()};
    admit_siblings(fabric);
    cqs_made() = 0;
  }
  return self;
}

void fill_record(Fabric& fabric, ProcessId id, const Self& self) {
  ProcessRecord& record = fabric.process(id);
  fabric.commit(&record, sizeof record);
  std::memset(static_cast<void*>(&record), 0, offsetof(ProcessRecord, accesses));
  record.pid = self.pid;
  record.thread = gettid();
  record.pid_namespace = pid_namespace();
  record.guard_address = self.guard_address;
  record.order = self.order;
  record.host = fabric.own_host_index();
  record.key_salt = static_cast<uint32_t>(fabric.has_wire() ? os::random_bits() : mix(id.value()));
  record.name = FixedText<63>(program_invocation_short_name);
  record.next_deadline = kNever;
  if (self.order == 0) return;
  record.life = begin_life(fabric);
  record.rank = life(fabric, record.life).rank;
  life(fabric, record.life).order = self.order;
}

}  // namespace

std::atomic<uint32_t>& cqs_made() {
  static std::atomic<uint32_t> count;
  return count;
}

ProcessId register_process(Fabric& fabric) {
  reap_dead(fabric);
  FabricHeader& header = fabric.header();
  const Self& self = describe_self(fabric);
  for (uint32_t index = 0; index < (fabric.has_wire() ? kPortOwnerSlot : kMaxProcesses); ++index) {
    ProcessSlot& slot = header.processes[index];
    if (slot.registered.load() || !try_take(slot.life)) continue;
    std::unique_ptr<pthread_mutex_t, int (*)(pthread_mutex_t*)> held(&slot.life,
                                                                     pthread_mutex_unlock);
    if (slot.registered.load()) continue;
    const ProcessId id(index, slot.registrations++);
    fill_record(fabric, id, self);
    uint32_t used = header.process_slots_used;
    while (used <= index && !header.process_slots_used.compare_exchange_weak(used, index + 1)) {
    }
    slot.registered = id;
    std::ignore = held.release();
    return id;
  }
  refuse(EUSERS, "a fabric takes ", kMaxProcesses, " processes at a time");
}

ProcessId register_port_owner(Fabric& fabric) {
  ProcessSlot& slot = fabric.header().processes[kPortOwnerSlot];
  if (!try_take(slot.life)) refuse(EEXIST, "the port has an owner already");
  const ProcessId id(kPortOwnerSlot, slot.registrations++);
  fill_record(fabric, id, {getpid(), 0, map_guard_page()});
  slot.registered = id;
  return id;
}

void unregister_process(Fabric& fabric, ProcessId id) {
  pthread_mutex_unlock(&fabric.header().processes[id.slot()].life);
  reap_dead(fabric);
}

}  // namespace sv::sim
