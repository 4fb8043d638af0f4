#include "provider/verbs/core/guard.h"

#include <cstring>

#include "sim/log/notes.h"

namespace sv::provider {
namespace {

// A program must still be able to learn what happened, and to clean up.
bool works_on_failed_device(sim::Verb verb) {
  const std::string_view name = sim::kVerbNames[static_cast<size_t>(verb)];
  return verb == sim::Verb::ibv_modify_qp ||
         std::ranges::any_of(std::to_array<std::string_view>(
                                 {"ibv_de", "ibv_free", "ibv_close", "ibv_query", "ibv_get"}),
                             [&](std::string_view prefix) { return name.starts_with(prefix); });
}

}  // namespace

int explain_refusal(sim::Verb verb, const std::exception& exception, uint32_t qp) noexcept {
  const sim::os::ErrnoKeeper keeper;
  const auto* error = dynamic_cast<const sim::Error*>(&exception);
  const int number = error != nullptr ? error->number() : ENOMEM;
  try {
    const char* name = strerrorname_np(number);
    const std::string text = sim::concat(
        sim::kVerbNames[static_cast<size_t>(verb)], qp != 0 ? sim::concat(" on QP ", qp) : "",
        " failed with ", name != nullptr ? name : std::to_string(number), ": ", exception.what());
    sim::note(sim::own_fabric(),
              {.kind = sim::NoteKind::refusal,
               .owner = sim::current_process()->id(),
               .qp = qp,
               .injected = error != nullptr && error->injected(),
               .with_stack = true},
              text);
  } catch (const std::exception&) {
    // There is no fabric to write in, so nobody else can say why there is no device.
    if (verb == sim::Verb::ibv_open_device)
      std::fprintf(stderr, "shadowverbs: no device: %s\n", exception.what());
  }
  return number;
}

void admit_call(sim::Process& process, uint32_t device, sim::Verb verb, sim::QpContext* qp,
                std::optional<ibv_qp_state> qp_state) {
  const sim::Fabric& fabric = process.fabric();
  if (fabric.is_plain()) return;
  sim::pass_call(process, verb,
                 qp != nullptr
                     ? sim::identity_of(fabric, process.id(), *qp)
                     : sim::identity_of(fabric, process.id(), {static_cast<uint16_t>(device)}),
                 qp, qp_state);
  if (fabric.is_fatal(device) && !works_on_failed_device(verb)) refuse_on_failed_device();
}

void admit_after_removal(sim::Verb verb) {
  if (works_on_failed_device(verb)) return;
  throw sim::Error(EIO, "the device was removed after this context was opened: open it again",
                   true);
}

void refuse_on_failed_device() {
  throw sim::Error(EIO, "the device has failed (DEVICE_FATAL)", true);
}

void require_known(uint64_t mask, uint64_t known, std::string_view name, int error) {
  if ((mask & ~known) == 0) return;
  sim::refuse(error, name,
              " has bits that the device does not know or support: ", sim::Hex{mask & ~known});
}

}  // namespace sv::provider
