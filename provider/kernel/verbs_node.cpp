#include "provider/kernel/verbs_node.h"

#include <fcntl.h>
#include <rdma/ib_user_verbs.h>

#include <cstring>

#include "provider/kernel/device_file.h"
#include "provider/verbs/entry.h"

namespace sv::provider {
namespace {

// All verbs but one reach the provider as function calls: libibverbs makes a completion channel by
// writing to the node.
class VerbsNode : public DeviceFile {
 public:
  explicit VerbsNode(uint32_t device_index) : device_index_(device_index) {}

  ssize_t write(int /*descriptor*/, std::span<const std::byte> command) override {
    ib_uverbs_cmd_hdr header{};
    if (command.size() < sizeof header) return -EINVAL;
    std::memcpy(&header, command.data(), sizeof header);
    if (header.command != IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL) return -EOPNOTSUPP;

    ib_uverbs_create_comp_channel request{};
    ib_uverbs_create_comp_channel_resp response{};
    if (header.in_words * size_t{4} != command.size()) return -EINVAL;
    if (command.size() < sizeof header + sizeof request) return -ENOSPC;
    if (header.out_words * size_t{4} < sizeof response) return -ENOSPC;
    std::memcpy(&request, command.data() + sizeof header, sizeof request);
    if (request.response == 0) return -EFAULT;

    const int channel = create_completion_channel(device_index_);
    if (channel < 0) return channel;
    response.fd = channel;
    std::memcpy(reinterpret_cast<void*>(request.response), &response, sizeof response);
    return std::ssize(command);
  }

 private:
  uint32_t device_index_;
};

}  // namespace

int open_verbs_node(uint32_t device_index, int flags) {
  auto node = std::make_shared<VerbsNode>(device_index);
  // /dev/null answers every ioctl with ENOTTY, which makes libibverbs use write() and sysfs.
  const int descriptor = open("/dev/null", flags & (O_ACCMODE | O_CLOEXEC | O_NONBLOCK));
  if (descriptor < 0) return -errno;
  attach_file(descriptor, std::move(node));
  return descriptor;
}

}  // namespace sv::provider
