#include "provider/kernel/file_table.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <map>
#include <mutex>

#include "provider/kernel/device_file.h"

namespace sv::provider {
namespace {

struct Entry {
  std::shared_ptr<DeviceFile> file;
  dev_t node = 0;
  bool is_stamped = false;
};

using Entries = std::map<int, Entry>;

// One flag for each descriptor below Linux's usual ceiling; those above it share flags.
constexpr unsigned kFlagCount = 1U << 20;
std::array<std::atomic<bool>, kFlagCount> flags;

std::mutex table_mutex;
std::atomic<pid_t> table_owner;

// Never destroyed: other threads use descriptors while the process exits.
Entries& entries() {
  static auto* const table = new Entries;
  return *table;
}

// A signal handler may use a descriptor, so none may run while its thread holds the table.
class TableLock {
 public:
  TableLock() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
    table_mutex.lock();
  }
  TableLock(const TableLock&) = delete;
  TableLock& operator=(const TableLock&) = delete;
  ~TableLock() {
    table_mutex.unlock();
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  sigset_t before_;
};

// A vfork child shares our memory but not our descriptors, so it must leave the table alone.
bool is_borrowed() { return getpid() != table_owner.load(std::memory_order_relaxed); }

// A raw system call can close a descriptor, and its number be used again, without our seeing it.
// All eventfds share one inode, so we know our open files by naming the signal that O_ASYNC would
// send on them anyway.
bool stamp(int descriptor) { return fcntl(descriptor, F_SETSIG, SIGIO) == 0; }
bool has_stamp(int descriptor) { return fcntl(descriptor, F_GETSIG) == SIGIO; }

Entry find_entry(int descriptor) {
  if (!may_be_attached(descriptor)) return {};
  Entry entry;
  {
    const TableLock lock;
    const auto found = entries().find(descriptor);
    if (found != entries().end()) entry = found->second;
  }
  if (!entry.is_stamped || has_stamp(descriptor)) return entry;
  // The entry stays until its number is closed or attached again: this may be a signal handler.
  return {};
}

void store(int descriptor, Entry entry) {
  const TableLock lock;
  // What was there is destroyed with the argument, once the lock is released.
  std::swap(entries()[descriptor], entry);
  flags[descriptor % kFlagCount] = true;
}

// Registered before any other of the library's, so that this lock is the last taken for a fork.
__attribute__((constructor(101))) void watch_forks() {
  table_owner = getpid();
  entries();
  pthread_atfork([] { table_mutex.lock(); }, [] { table_mutex.unlock(); },
                 [] {
                   table_owner = getpid();
                   table_mutex.unlock();
                 });
}

}  // namespace

bool may_be_attached(int descriptor) {
  return descriptor >= 0 && flags[descriptor % kFlagCount].load(std::memory_order_relaxed);
}

void attach_file(int descriptor, std::shared_ptr<DeviceFile> file) {
  store(descriptor, {.file = std::move(file), .is_stamped = stamp(descriptor)});
}

std::shared_ptr<DeviceFile> find_file(int descriptor) { return find_entry(descriptor).file; }

void show_as_node(int descriptor, dev_t number) {
  const TableLock lock;
  const auto found = entries().find(descriptor);
  if (found != entries().end()) found->second.node = number;
}

dev_t node_of(int descriptor) { return find_entry(descriptor).node; }

void note_duplicate(int original, int copy) {
  if (is_borrowed()) return;
  Entry entry = find_entry(original);
  if (entry.file) {
    store(copy, std::move(entry));
  } else {
    detach_files(copy, copy);
  }
}

void detach_files(unsigned first, unsigned last) {
  if (first > INT32_MAX || is_borrowed()) return;
  if (const auto file = first == last ? find_file(static_cast<int>(first)) : nullptr) {
    file->will_close(static_cast<int>(first));
  }
  Entries closed;  // destroyed after the lock is released, as a file may close others
  const TableLock lock;
  Entries& table = entries();
  auto next = table.lower_bound(static_cast<int>(first));
  while (next != table.end() && static_cast<unsigned>(next->first) <= last) {
    const bool shares_flags = static_cast<unsigned>(table.rbegin()->first) >= kFlagCount;
    if (!shares_flags) flags[next->first] = false;
    closed.insert(table.extract(next++));
  }
}

}  // namespace sv::provider
