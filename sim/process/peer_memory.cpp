#include "sim/process/peer_memory.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include "sim/fabric/reaper.h"
#include "sim/log/notes.h"
#include "sim/os/descriptor_passing.h"
#include "sim/os/guarded_copy.h"
#include "sim/os/mappings.h"
#include "sim/os/memcheck.h"
#include "sim/os/text.h"
#include "sim/process/peer_access.h"

namespace sv::sim {
namespace {

constexpr Duration kAnswerWait = std::chrono::milliseconds(20);

bool is_chosen(std::string_view way) {
  const char* choice = getenv("SHADOWVERBS_PEER_MEMORY");
  return choice != nullptr && choice == way;
}

// The cache is checked against the process, because a forked child inherits it.
int32_t own_thread(ProcessId self) {
  thread_local std::pair<ProcessId, int32_t> cached;
  if (cached.first != self) cached = {self, gettid()};
  return cached.second;
}

// Separate pieces are copied one after the other; the bytes of one piece, in no set order.
void split_last_byte(Pieces& pieces) {
  if (pieces.empty() || pieces.back().iov_len < 2) return;
  iovec& last = pieces.back();
  --last.iov_len;
  pieces.push_back(part(last, last.iov_len, 1));
}

bool discards(PieceList pieces) {
  return std::ranges::any_of(pieces, [](const iovec& each) { return each.iov_base == nullptr; });
}

Copied blame(PieceList local, PeerMemory::Way way) {
  return is_accessible(local, way == PeerMemory::Way::from_target) ? Copied::remote_fault
                                                                   : Copied::local_fault;
}

std::string socket_name(ProcessId asker, ProcessId target) {
  return concat(channel_prefix(asker), "memory-", target.value());
}

// The file is root's while the process is not dumpable, though it is our own memory.
os::Descriptor open_own_memory() {
  const auto open = [] { return os::open("/proc/thread-self/mem", O_RDWR); };
  os::Descriptor file = open();
  if (file.error() != EACCES || os::call(SYS_prctl, PR_GET_DUMPABLE, 0, 0, 0, 0) == 1) return file;
  os::call(SYS_prctl, PR_SET_DUMPABLE, 1, 0, 0, 0);
  file = open();
  os::call(SYS_prctl, PR_SET_DUMPABLE, 0, 0, 0, 0);
  return file;
}

os::Descriptor another_of(const os::KeptFile& own_memory) {
  if (!own_memory.is_intact()) return open_own_memory();
  return os::Descriptor(os::call(SYS_fcntl, own_memory.get(), F_DUPFD_CLOEXEC, 0));
}

}  // namespace

PeerMemory::PeerMemory(Fabric& fabric, ProcessId self)
    : fabric_(fabric),
      self_(self),
      file_only_(is_chosen("file")),
      maps_any_file_(is_chosen("map")),
      own_memory_(open_own_memory()) {}

Copied PeerMemory::copy(const PeerAccess& access, Way way, PieceList local, PieceList remote,
                        bool careful) {
  if (access.target() == self_ && !careful) {
    Pieces ordered(local.begin(), local.end());
    if (way == Way::to_target) split_last_byte(ordered);
    way == Way::from_target ? copy_pieces(remote, local) : copy_pieces(list(ordered), remote);
    return Copied::all;
  }
  if (discards(local) || discards(remote)) {
    Copied result = Copied::all;
    for_each_pair(local, remote, [&](const iovec& ours, const iovec& theirs) {
      return (result = copy(access, way, {&ours, 1}, {&theirs, 1}, careful)) == Copied::all;
    });
    return result;
  }
  access.slot().last_copier.store({self_, own_thread(self_)}, std::memory_order_relaxed);
  Pieces local_rest;
  Pieces remote_rest;
  if (const size_t done = careful ? 0 : copy_by_mapping(access, way, local, remote); done != 0) {
    slice(local, done, SIZE_MAX, local_rest);
    if (local_rest.empty()) return Copied::all;
    slice(remote, done, SIZE_MAX, remote_rest);
    local = list(local_rest);
    remote = list(remote_rest);
  }
  if (const auto result = copy_directly(access, way, local, remote)) return *result;
  return copy_by_file(access, way, local, remote);
}

// Gives the number of bytes copied. The rest is for a system call.
size_t PeerMemory::copy_by_mapping(const PeerAccess& access, Way way, PieceList local,
                                   PieceList remote) {
  const ProcessId target = access.target();
  if (!os::has_guarded_copy() || way == Way::to_target_at_once || !can_call_on(target)) return 0;
  Mapped& place = mapped_[target.slot() % mapped_.size()];
  const std::unique_lock lock(place.mutex, std::try_to_lock);
  if (!lock) return 0;
  std::optional<PeerMappings>& mappings = place.mappings;
  if (!mappings) mappings.emplace(fabric_, target, maps_any_file_);
  if (mappings->peer() != target) return 0;
  size_t done = 0;
  const auto move = [&](void* to, const void* from, size_t length) {
    const size_t moved = os::guarded_copy(to, from, length, access.slot().state, access.entered());
    done += moved;
    return moved == length;
  };
  for_each_pair(local, remote, [&](const iovec& ours, const iovec& theirs) {
    std::byte* const mapped = mappings->find(theirs, way == Way::to_target);
    if (mapped == nullptr) return false;
    if (way == Way::from_target) return move(ours.iov_base, mapped, ours.iov_len);
    const size_t head = std::max<size_t>(ours.iov_len, 1) - 1;
    return (head == 0 || move(mapped, ours.iov_base, head)) &&
           move(mapped + head, part(ours, head, 0).iov_base, ours.iov_len - head);
  });
  return done;
}

bool PeerMemory::can_call_on(ProcessId target) const {
  return !file_only_ && refused_[target.slot()].load() != target &&
         fabric_.process(target).pid_namespace == fabric_.process(self_).pid_namespace;
}

void PeerMemory::prepare(const PeerAccess& access) {
  if (access.target() == self_) return;
  std::byte byte{};
  const iovec ours = piece(&byte, 1);
  const iovec guard{reinterpret_cast<void*>(fabric_.process(access.target()).guard_address), 1};
  copy(access, Way::from_target, {&ours, 1}, {&guard, 1}, true);
}

// A write is led by a byte of the target's guard page. A recycled PID or a process that has called
// exec has no such page, so the call fails before it touches anything else. That costs a third
// of the call, so a read just asks afterwards whether the target is still alive.
std::optional<Copied> PeerMemory::copy_directly(const PeerAccess& access, Way way, PieceList local,
                                                PieceList remote) {
  const ProcessRecord& target = fabric_.process(access.target());
  if (!can_call_on(access.target())) return std::nullopt;
  const bool is_guarded = way != Way::from_target;
  std::byte guard{};
  Pieces ours;
  if (is_guarded) ours.push_back(piece(&guard, 1));
  ours.insert(ours.end(), local.begin(), local.end());
  if (way == Way::to_target) split_last_byte(ours);
  long total = 0;
  for (const iovec& each : ours) total += static_cast<long>(each.iov_len);

  // The first piece is set last, and is the one that a revocation spoils.
  auto& theirs = access.slot().pieces;
  const iovec first =
      is_guarded ? iovec{reinterpret_cast<void*>(target.guard_address), 1} : remote[0];
  const PieceList rest = is_guarded ? remote : remote.subspan(1);
  std::ranges::copy(rest, theirs.begin() + 1);
  theirs[0].iov_len = first.iov_len;
  __atomic_store_n(&theirs[0].iov_base, first.iov_base, __ATOMIC_SEQ_CST);
  if (access.is_revoked()) return Copied::not_now;
  const long moved =
      os::call_unchecked(is_guarded ? SYS_process_vm_writev : SYS_process_vm_readv, target.thread,
                         ours.data(), ours.size(), theirs.data(), rest.size() + 1, 0);
  if (moved == total && (is_guarded || fabric_.is_alive(access.target()))) return Copied::all;
  if (!fabric_.is_alive(access.target())) return Copied::not_now;
  // A revocation that was meant for an earlier access may have spoiled this one.
  const bool is_spoiled =
      access.is_revoked() || __atomic_load_n(&theirs[0].iov_base, __ATOMIC_SEQ_CST) == nullptr;
  if (moved > 0 || (moved == -EFAULT && !is_guarded && !is_spoiled)) return blame(local, way);
  if (moved == -EFAULT || moved == -ENOMEM) return Copied::not_now;
  refused_[access.target().slot()] = access.target();
  return std::nullopt;
}

// The descriptor is bound to the address space that it was opened on, so it needs no guard.
Copied PeerMemory::copy_by_file(const PeerAccess& access, Way way, PieceList local,
                                PieceList remote) {
  const auto memory = file_of(access.target());
  if (!memory) return Copied::not_now;
  Pieces ordered(local.begin(), local.end());
  if (way == Way::to_target) split_last_byte(ordered);
  iovec& gate = access.slot().pieces[0];
  long moved = 0;
  const bool whole =
      for_each_pair(list(ordered), remote, [&](const iovec& ours, const iovec& theirs) {
        gate.iov_len = ours.iov_len;
        __atomic_store_n(&gate.iov_base, ours.iov_base, __ATOMIC_SEQ_CST);
        if (access.is_revoked()) return false;
        moved = os::call_unchecked(way == Way::from_target ? SYS_preadv : SYS_pwritev,
                                   memory->get(), &gate, 1, theirs.iov_base, 0);
        return moved == static_cast<long>(ours.iov_len);
      });
  if (whole) return Copied::all;
  if (moved == 0 || gate.iov_base == nullptr || access.is_revoked() ||
      !fabric_.is_alive(access.target())) {
    return Copied::not_now;
  }
  return blame(local, way);
}

std::shared_ptr<PeerMemory::MemoryFile> PeerMemory::file_of(ProcessId target) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<MemoryFile>& known = files_[target.value()];
  if (known && known->is_intact()) return known;

  const ProcessRecord& record = fabric_.process(target);
  os::Descriptor file;
  if (target == self_) {
    file = another_of(own_memory_);
  } else if (record.pid_namespace == fabric_.process(self_).pid_namespace && os::has_own_proc()) {
    file = os::open(concat("/proc/", record.thread, "/mem"), O_RDWR);
  }
  if (!file && target != self_) file = ask_for_file(target);
  // Still alive after the open: so the PID was still its own.
  if (!file || !fabric_.is_alive(target)) return known = nullptr;
  return known = std::make_shared<MemoryFile>(os::move_out_of_the_way(std::move(file)));
}

os::Descriptor PeerMemory::ask_for_file(ProcessId target) {
  std::optional<os::KeptFile>& socket = open_requests_[target.value()];
  const bool is_new = !socket || !socket->is_intact();
  if (is_new) {
    socket.emplace(os::listen_for_descriptor(fabric_.shared_folder().open(".", O_PATH),
                                             socket_name(self_, target)));
  }
  // Each time, as the target may have been unable to answer.
  fabric_.process(target).memory_requests[self_.slot() / 64] |= uint64_t{1} << self_.slot() % 64;
  fabric_.wake(target);
  os::Descriptor file = os::receive_descriptor(socket->get(), is_new ? kAnswerWait : Duration{});
  if (file) open_requests_.erase(target.value());
  return file;
}

void PeerMemory::answer_requests() {
  auto& requests = fabric_.process(self_).memory_requests;
  for (size_t word = 0; word < requests.size(); ++word) {
    for (uint64_t bits = requests[word] != 0 ? requests[word].exchange(0) : 0; bits != 0;
         bits &= bits - 1) {
      const ProcessId asker =
          fabric_.header().processes[word * 64 + std::countr_zero(bits)].registered;
      const os::Descriptor memory = another_of(own_memory_);
      if (memory) {
        os::send_descriptor(fabric_.shared_folder().open(".", O_PATH), socket_name(asker, self_),
                            memory);
        continue;
      }
      note(fabric_, {.kind = NoteKind::hint, .owner = self_},
           concat("peers cannot reach this process's memory: process_vm_writev is refused, and "
                  "/proc/self/mem gives: ",
                  os::describe(memory.error())));
    }
  }
}

void PeerMemory::forget_unused() {
  for (auto& [mutex, mappings] : mapped_) {
    const std::unique_lock lock(mutex, std::try_to_lock);
    if (!lock || !mappings) continue;
    fabric_.is_alive(mappings->peer()) ? mappings->forget_stale() : mappings.reset();
  }
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  const auto is_dead = [&](const auto& entry) { return !fabric_.is_alive(ProcessId(entry.first)); };
  std::erase_if(files_, is_dead);
  std::erase_if(open_requests_, is_dead);
}

}  // namespace sv::sim
