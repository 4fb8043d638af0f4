#include "provider/verbs/queues/xrc_domain.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>

#include "provider/verbs/core/guard.h"
#include "provider/verbs/tables.h"
#include "sim/fabric/reaper.h"
#include "sim/os/file_lock.h"
#include "sim/os/hash.h"

namespace sv::provider {
namespace {

namespace os = sim::os;

ibv_xrcd* open_xrcd(ibv_context* shown, ibv_xrcd_init_attr* request) {
  return create(shown, sim::Verb::ibv_open_xrcd, [&](Context& context) {
    constexpr uint32_t kBoth = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS;
    context.require(&sim::Capabilities::xrc, "xrc");
    require_known(request->comp_mask, kBoth, "comp_mask", EOPNOTSUPP);
    if (request->comp_mask != kBoth)
      sim::refuse(EINVAL, "comp_mask needs IBV_XRCD_INIT_ATTR_FD and _OFLAGS");
    return &context.make<XrcDomain>(request->fd, request->oflags).shown().xrcd;
  });
}

}  // namespace

XrcDomain::XrcDomain(Context& context, int descriptor, int flags) : ObjectOf(context) {
  shown() = {.xrcd = {context.shown()}, .handle = handle()};
  if (descriptor == -1) {
    identity_ = sim::mix(process().id().value(), handle());
    return;
  }
  struct stat status {};
  if (os::call(SYS_fstat, descriptor, &status) != 0)
    sim::refuse(EBADF, "descriptor ", descriptor, " is not open");
  identity_ = sim::mix(status.st_dev, status.st_ino, context.device());
  const std::string tag = sim::concat("xrcd-", sim::Hex{identity_}, "-");
  const os::FileLock lock(fabric().folder() + "/xrcd.lock");
  const bool is_there = exists(tag);
  if (!is_there && (flags & O_CREAT) == 0)
    sim::refuse(EAGAIN, "that file names no domain, and O_CREAT is not given");
  if (is_there && (flags & O_EXCL) != 0)
    sim::refuse(EINVAL, "that file names a domain, and O_EXCL is given");
  mark_ = sim::concat(fabric().shared_folder().path(), "/", sim::channel_prefix(process().id()),
                      tag, handle());
  if (const os::Descriptor file = os::open(mark_, O_WRONLY | O_CREAT); !file) {
    sim::refuse(file.error(), "cannot make ", mark_, ": ", os::describe(file.error()));
  }
}

XrcDomain::~XrcDomain() {
  if (!mark_.empty()) os::call(SYS_unlinkat, AT_FDCWD, mark_.c_str(), 0);
}

bool XrcDomain::exists(const std::string& tag) const {
  const sim::os::Uncancellable uncancellable;
  bool found = false;
  for (const auto& entry : std::filesystem::directory_iterator(fabric().shared_folder().path())) {
    const std::string name = entry.path().filename();
    fabric().for_each_process([&](sim::ProcessId id) {
      found = found || (fabric().is_alive(id) && name.starts_with(sim::channel_prefix(id) + tag));
    });
  }
  return found;
}

void add_xrc_domain_verbs(abi::Ops& ops) {
  ops.open_xrcd = open_xrcd;
  ops.close_xrcd = destroy<XrcDomain, sim::Verb::ibv_close_xrcd>;
}

}  // namespace sv::provider
