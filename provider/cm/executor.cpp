#include "provider/cm/executor.h"

#include <rdma/rdma_user_cm.h>

#include "provider/cm/bytes.h"
#include "provider/cm/path_record.h"
#include "provider/cm/responses.h"
#include "provider/cm/teardown_order.h"
#include "sim/os/error.h"

namespace sv::provider::cm {
namespace {

using sim::refuse;
using sim::cm::Channel;
using sim::cm::Id;
using sim::cm::Manager;
using sim::cm::State;

constexpr uint32_t kLongestOption = 4096;

class Executor {
 public:
  Executor(Manager& manager, Channel& channel, Caller& caller, const Command& command)
      : manager_(manager), channel_(channel), caller_(caller), command_(command) {}

  void operator()(const CreateId& request) {
    respond(encode_number(0));  // a bad address is found before there is anything to undo
    Id& created = manager_.ids().create(channel_, request.space, request.qp_type);
    created.uid = request.uid;
    respond(encode_number(created.handle));
  }

  void operator()(const DestroyId&) {
    Id& leaving = any_id(channel_);
    respond(encode_number(leaving.events_reported));
    check_destroying(manager_.process(), leaving);
    manager_.destroy(leaving);
  }

  void operator()(const Bind& request) { manager_.addressing().bind(id(), request.endpoint); }

  void operator()(const ResolveAddress& request) {
    manager_.addressing().resolve_address(id(), request.source, request.destination,
                                          request.timeout);
  }

  void operator()(const ResolveRoute& request) {
    manager_.addressing().resolve_route(id(), request.timeout);
  }

  void operator()(const Query& request) { respond(encode_query(fabric(), id(), request.topic)); }

  void operator()(const Listen& request) { manager_.listen(id(), request.backlog); }

  void operator()(const Connect& request) {
    manager_.connections().connect(id(), request.parameters);
  }

  void operator()(const Accept& request) {
    manager_.connections().accept(id(), request.parameters, request.uid);
  }

  void operator()(const Establish&) { manager_.connections().establish(id()); }

  void operator()(const Reject& request) {
    manager_.connections().reject(id(), request.parameters, request.reason);
  }

  void operator()(const Disconnect&) { manager_.connections().disconnect(id()); }

  void operator()(const InitQpAttributes& request) {
    require_device(id());
    respond(encode_qp_attributes(qp_attributes(fabric(), id(), request.state)));
  }

  void operator()(const Notify& request) { manager_.connections().notify(id(), request.event); }

  void operator()(const SetOption& request) {
    Id& target = id();
    if (request.length > kLongestOption)
      refuse(EINVAL, "no option is ", request.length, " bytes long");
    std::vector<std::byte> value(request.length);
    caller_.read(request.address, value);
    if (request.level == RDMA_OPTION_ID) return set_id_option(target, request.name, value);
    if (request.level != RDMA_OPTION_IB || request.name != RDMA_OPTION_IB_PATH) {
      refuse(ENOSYS, "there is no option ", request.name, " at level ", request.level);
    }
    manager_.addressing().set_route(target, decode_path(value));
  }

  void operator()(const Join& request) {
    Id& member = id();
    respond(encode_number(0));
    respond(encode_number(manager_.multicast().join(member, request.group, request.uid)));
  }

  void operator()(const Leave& request) {
    respond(encode_number(manager_.multicast().leave(channel_, request.membership)));
  }

  void operator()(const Migrate& request) {
    Id& migrant = live_id(caller_.channel_of(request.from_descriptor));
    respond(encode_number(migrant.events_reported));
    manager_.ids().move(migrant, channel_);
  }

  void operator()(const GetEvent&) {
    respond(encode_event(channel_.events.front()));
    manager_.ids().consume(channel_);
  }

  void operator()(const WriteEvent& request) {
    manager_.ids().report(
        id(), {.type = request.type, .status = request.status, .argument = request.argument});
  }

 private:
  const sim::Fabric& fabric() const { return manager_.process().fabric(); }

  Id& any_id(const Channel& channel) const {
    Id* const found = manager_.ids().with_handle(command_.id.value_or(UINT32_MAX));
    if (found == nullptr || found->is_unseen)
      refuse(ENOENT, "there is no such id: was it destroyed?");
    if (found->channel != &channel) refuse(EINVAL, "the id is on another event channel");
    return *found;
  }

  Id& live_id(const Channel& channel) const {
    Id& found = any_id(channel);
    if (found.state == State::removed) {
      refuse(ENXIO, "the id has had DEVICE_REMOVAL, and can only be destroyed");
    }
    return found;
  }

  Id& id() const { return live_id(channel_); }

  // An older library has room for less.
  void respond(const Response& response) const {
    const size_t size = std::min<size_t>(response.size(), command_.response_room);
    caller_.write(command_.response, std::span(response).first(size));
  }

  template <class T>
  static T option_as(std::span<const std::byte> value) {
    if (value.size() != sizeof(T)) {
      refuse(EINVAL, "optlen is ", value.size(), ", and this option's is ", sizeof(T));
    }
    return from_bytes<T>(value);
  }

  void set_id_option(Id& target, uint32_t name, std::span<const std::byte> value) const {
    switch (name) {
      case RDMA_OPTION_ID_TOS:
        target.type_of_service = option_as<uint8_t>(value);
        return;
      case RDMA_OPTION_ID_REUSEADDR:
        return manager_.addressing().set_reusable(target, option_as<int>(value) != 0);
      case RDMA_OPTION_ID_AFONLY:
        return manager_.addressing().set_one_family(target, option_as<int>(value) != 0);
      case RDMA_OPTION_ID_ACK_TIMEOUT:
        if (target.qp_type != IBV_QPT_RC && target.qp_type != IBV_QPT_XRC_SEND) {
          refuse(EINVAL, "only RC and XRC_SEND QPs have an ACK timeout");
        }
        target.ack_timeout = option_as<uint8_t>(value);
        return;
      default:
        refuse(ENOSYS, "there is no option ", name, " at RDMA_OPTION_ID");
    }
  }

  Manager& manager_;
  Channel& channel_;
  Caller& caller_;
  const Command& command_;
};

}  // namespace

bool execute(Manager& manager, Channel& channel, Caller& caller, const Command& command) {
  if (std::holds_alternative<GetEvent>(command.request) && channel.events.empty()) return false;
  std::visit(Executor(manager, channel, caller, command), command.request);
  return true;
}

}  // namespace sv::provider::cm
