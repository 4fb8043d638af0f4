#include "sim/fabric/fabric.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "sim/config/freedoms.h"
#include "sim/fabric/addresses.h"
#include "sim/fabric/contexts.h"
#include "sim/fabric/interfaces.h"
#include "sim/os/error.h"
#include "sim/os/hash.h"
#include "sim/os/memcheck.h"
#include "sim/os/system.h"

namespace sv::sim {
namespace {

constexpr Time kVirtualEpoch = std::chrono::seconds(1);  // so that a time of 0 can mean "none"

constexpr uint64_t kLayoutBytes = sizeof(FabricLayout);

constexpr const char* kFile = "memory";  // its second name, in the shared folder

std::string build_name() {
  constexpr uint64_t kLayout = mix(sizeof(FabricHeader), sizeof(FabricLayout), sizeof(QpContext),
                                   sizeof(CqContext), sizeof(ReceiveQueueContext));
  return concat("shadowverbs " SHADOWVERBS_VERSION ", layout ", Hex{kLayout >> 32});
}

long allocate(const os::Descriptor& file, int mode, uint64_t offset, uint64_t bytes) {
  long result = 0;
  do {
    result = os::call(SYS_fallocate, file.get(), mode, offset, bytes);
  } while (result == -EINTR);
  return result;
}

void reserve(const os::Descriptor& file, const std::string& folder, uint64_t offset,
             uint64_t bytes) {
  const long result = allocate(file, 0, offset, bytes);
  if (result == 0) return;
  refuse(ENOMEM, "no room for ", bytes, " more bytes of shared memory in ", folder, " (",
         os::describe(static_cast<int>(-result)),
         "); enlarge that file system (docker run --shm-size) or make smaller queues");
}

[[noreturn]] void refuse_open(const std::string& path, const os::Descriptor& file) {
  refuse(file.error(), "cannot open ", path, ": ", os::describe(file.error()));
}

void make_robust(pthread_mutex_t& mutex) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&mutex, &attributes);
  pthread_mutexattr_destroy(&attributes);
}

void show_arenas(std::byte* base, uint64_t end) {
  if (end <= kLayoutBytes) return;
  os::show_to_memcheck(base + kLayoutBytes, std::min(end, kFabricBytes) - kLayoutBytes);
}

void format(FabricLayout& layout, const FabricConfig& config) {
  FabricHeader& header = layout.header;
  header.build = FixedText<63>(build_name());
  header.identity = os::random_bits();
  header.settings = {config.seed,
                     config.schedule,
                     config.time_scale,
                     config.virtual_clock,
                     config.rails_are_routed,
                     config.network,
                     config.device_count(),
                     static_cast<uint32_t>(config.hosts.size()),
                     config.wire};
  std::ranges::copy(config.devices, layout.device_configs.begin());
  header.hosts[0].config.device_count = config.device_count();
  for (size_t host = 0; host < config.hosts.size(); ++host)
    header.hosts[host].config = config.hosts[host];
  header.supervisor = getpid();
  header.virtual_now = kVirtualEpoch;
  header.next_number_block = static_cast<uint32_t>(scramble(header.identity));
  for (ProcessSlot& slot : header.processes) {
    make_robust(slot.life);
    make_robust(slot.reaping);
  }
}

}  // namespace

Fabric::Fabric(std::string folder, int descriptor) : folder_(std::move(folder)) {
  struct stat status {};
  os::call(SYS_fstat, descriptor, &status);
  inode_ = status.st_ino;
  void* base = mmap(nullptr, kFabricBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE,
                    descriptor, 0);
  if (base == MAP_FAILED) {
    refuse(ENOMEM, "cannot reserve ", kFabricBytes >> 30, " GiB of address space for the fabric (",
           os::describe(errno), "); raise ulimit -v");
  }
  madvise(base, kFabricBytes, MADV_DONTDUMP);
  base_ = static_cast<std::byte*>(base);
  os::hide_from_memcheck(base_ + kLayoutBytes, kFabricBytes - kLayoutBytes);
}

Fabric::~Fabric() { munmap(base_, kFabricBytes); }

std::unique_ptr<Fabric> Fabric::create(const std::string& folder, const FabricConfig& config) {
  const std::string draft = concat(folder, "/fabric-", Hex{os::random_bits()});
  const os::Descriptor file = os::open(draft, O_RDWR | O_CREAT | O_EXCL);
  if (!file) refuse_open(draft, file);
  const std::unique_ptr<const char, int (*)(const char*)> remove_draft(draft.c_str(), unlink);

  reserve(file, folder, 0, sizeof(FabricHeader));
  reserve(file, folder, offsetof(FabricLayout, device_configs),
          config.device_count() * sizeof(DeviceConfig));
  reserve(file, folder, offsetof(FabricLayout, devices),
          config.device_count() * sizeof(DeviceRecord));
  reserve(file, folder, sizeof(FabricLayout) + kLargestObject, 1);
  std::unique_ptr<Fabric> fabric(new Fabric(folder, file.get()));
  format(fabric->layout(), config);
  fabric->read_config();
  set_up_ports(*fabric);
  const std::string& shared = fabric->shared_folder().path();
  mkdir(shared.c_str(), 0700);
  if (chmod(shared.c_str(), 0777) != 0 || fchmod(file.get(), 0666) != 0 ||
      link(draft.c_str(), concat(shared, "/", kFile).c_str()) != 0 ||
      link(draft.c_str(), fabric->file().c_str()) != 0) {
    refuse(errno, "cannot make ", fabric->file(), ": ", os::describe(errno));
  }
  return fabric;
}

std::unique_ptr<Fabric> Fabric::open(const std::string& folder) {
  const std::string path = folder + "/fabric";
  const os::Descriptor file = os::open(path, O_RDWR | O_NOFOLLOW);
  if (!file) refuse_open(path, file);
  struct stat status {};
  os::call(SYS_fstat, file.get(), &status);
  if (status.st_uid != geteuid()) refuse(EACCES, "the fabric in ", folder, " is another user's");

  FixedText<63> build;
  os::call(SYS_pread64, file.get(), &build, sizeof build, 0);
  if (build.view() != build_name()) {
    refuse(EPROTO, "the fabric in ", folder, " was made by \"", build.view(), "\", and this is \"",
           build_name(),
           "\"; end its programs, and if `shadowverbs env` made it, run that with --unset");
  }
  if (static_cast<uint64_t>(status.st_size) < sizeof(FabricLayout) + kLargestObject) {
    refuse(EPROTO, "the fabric in ", folder, " is cut short");
  }
  std::unique_ptr<Fabric> fabric(new Fabric(folder, file.get()));
  fabric->read_config();
  return fabric;
}

FabricConfig Fabric::given_config() const {
  const FabricSettings given = header().settings;
  const auto devices =
      std::span(layout().device_configs).first(std::clamp(given.device_count, 1U, kMaxDevices));
  FabricConfig config{given.seed,
                      given.schedule,
                      given.time_scale,
                      given.virtual_clock,
                      given.rails_are_routed,
                      given.network,
                      {devices.begin(), devices.end()},
                      {},
                      given.wire};
  for (DeviceConfig& each : config.devices) {
    each.ports = std::min(each.ports, kMaxPorts);
    each.address_count = std::min(each.address_count, kMaxAddresses);
    each.gid_count = std::min(each.gid_count, kMaxGidSlots);
    each.placement.host %= kMaxHosts;
  }
  for (uint32_t index = 0; index < std::min(given.host_count, kMaxHosts); ++index) {
    config.hosts.push_back(host(index).config);
  }
  return config;
}

void Fabric::read_config() {
  config_ = with_drawn_freedoms(given_config());
  has_wire_ = !config_.wire.interface.empty();
  last_device_ = config_.device_count() - 1;
  const uint32_t lids = std::max(config_.device_count(), kMaxHostDevices) * kMaxPorts;
  first_lid_ =
      static_cast<uint16_t>((1 + header().identity % (kFirstMulticastLid / lids - 1)) * lids);
  settle_on(0);
}

void Fabric::settle_on(uint32_t host_index) {
  own_host_index_ = host_index;
  own_host_ = host(host_index).config;
  own_host_.device_count = std::min(own_host_.device_count, kMaxHostDevices);
}

std::optional<uint32_t> Fabric::find_host(std::string_view name) const {
  for (uint32_t index = 0; index < config_.hosts.size(); ++index) {
    if (host_name(index) == name) return index;
  }
  return std::nullopt;
}

std::string Fabric::device_name(uint32_t index) const {
  return concat(host_name(host_of(index)), is_cluster() ? "/" : "", device(index).name.view());
}

void Fabric::announce_topology() const {
  ++header().topology_version;
  os::wake_all(header().topology_version);
}

os::Descriptor Fabric::open_memory() const { return shared_folder_.open(kFile, O_RDWR); }

Time Fabric::now() const {
  return config_.virtual_clock ? header().virtual_now.load() : os::monotonic_time();
}

Duration Fabric::scaled(Duration timeout) const { return sim::scaled(timeout, config_.time_scale); }

void Fabric::record(Recording what) {
  LogBody& log = layout().log;
  if (what == Recording::events) commit(&log.early, sizeof log.early + sizeof log.late);
  if (what == Recording::sites) commit(&log.sites, sizeof log.sites);
  header().recording |= static_cast<uint32_t>(what);
}

void Fabric::wake(ProcessId id) const {
  auto& wakeups = process(id).wakeups;
  ++wakeups;
  os::wake_all(wakeups);
}

void Fabric::wake_all() const {
  for_each_process([&](ProcessId id) { wake(id); });
}

// The file is opened each time, because a descriptor kept open is one that the program may close.
void Fabric::commit(const void* address, size_t bytes) const {
  const os::Descriptor descriptor = open_memory();
  if (!descriptor) refuse_open(file(), descriptor);
  struct stat status {};
  os::call(SYS_fstat, descriptor.get(), &status);
  if (status.st_ino != inode_) refuse(ENODEV, "the fabric in ", folder_, " has been replaced");

  const uint64_t end = offset_of(address) + bytes;
  reserve(descriptor, folder_, offset_of(address), bytes);
  if (end + kLargestObject > static_cast<uint64_t>(status.st_size)) {
    reserve(descriptor, folder_, (end / kExtentBytes + 1) * kExtentBytes + kLargestObject, 1);
  }
  show_arenas(base_, std::max<uint64_t>(end, status.st_size));
  if (end > checked_bytes_) checked_bytes_ = end;
}

void Fabric::discard(const void* address, size_t bytes) const {
  if (os::call(SYS_madvise, address, bytes, MADV_REMOVE) == 0) return;
  std::memset(const_cast<void*>(address), 0, bytes);
}

std::byte* Fabric::beyond_checked(uint64_t offset) const {
  struct stat status {};
  const SharedFolder::Place place = shared_folder_.place_of(kFile);
  if (os::call(SYS_newfstatat, place.folder, place.name.c_str(), &status, 0) == 0 &&
      status.st_ino == inode_) {
    const uint64_t size = std::min<uint64_t>(status.st_size, kFabricBytes);
    show_arenas(base_, size);
    if (size > sizeof(FabricLayout) + kLargestObject) checked_bytes_ = size - kLargestObject;
  }
  alignas(4096) static std::array<std::byte, kLargestObject> scratch;
  return offset <= checked_bytes_ ? base_ + offset : scratch.data();
}

}  // namespace sv::sim
