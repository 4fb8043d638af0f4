// The frame of every verb: no exception leaves it, errno changes only on failure, a refusal is
// explained, and rules on calls get their turn.
#pragma once

#include "provider/verbs/core/context.h"
#include "sim/config/verb.h"
#include "sim/faults/calls.h"
#include "sim/os/system.h"
#include "sim/service/lifetime.h"

namespace sv::provider {

// For a catch block: notes why the verb was refused, and gives its errno. `qp` is an ordinal.
int explain_refusal(sim::Verb verb, const std::exception& exception, uint32_t qp = 0) noexcept;

// Throws if a rule fails the call, or if the device has failed and the verb needs it.
void admit_call(sim::Process& process, uint32_t device, sim::Verb verb, sim::QpContext* qp,
                std::optional<ibv_qp_state> qp_state);

[[noreturn]] void refuse_on_failed_device();
void admit_after_removal(sim::Verb verb);

// Gives 0 or the errno. `body` takes the process.
template <class Body>
int guarded(uint32_t device, sim::Verb verb, const Body& body, sim::QpContext* qp = nullptr,
            std::optional<ibv_qp_state> qp_state = {}) {
  const int saved = errno;
  const uint32_t ordinal = qp != nullptr ? qp->ordinal : 0;
  try {
    const sim::CallSpan span;
    const auto process = sim::current_process();
    admit_call(*process, device, verb, qp, qp_state);
    body(process);
  } catch (const std::exception& exception) {
    return errno = explain_refusal(verb, exception, ordinal);
  }
  errno = saved;
  return 0;
}

// For a verb that returns an errno. `body` takes the context.
template <class Body>
int perform(ibv_context* shown, sim::Verb verb, const Body& body, sim::QpContext* qp = nullptr,
            std::optional<ibv_qp_state> qp_state = {}) {
  Context& context = Context::of(shown);
  return guarded(
      context.device(), verb,
      [&](const auto&) {
        if (context.was_removed()) admit_after_removal(verb);
        body(context);
      },
      qp, qp_state);
}

// For a verb that returns a pointer.
template <class Body>
auto create(ibv_context* shown, sim::Verb verb, const Body& body) {
  std::invoke_result_t<Body, Context&> made = nullptr;
  perform(shown, verb, [&](Context& context) { made = body(context); });
  return made;
}

template <class T, sim::Verb Verb, class Public>
int destroy(Public* shown, sim::QpContext* qp) {
  Context& context = Context::of(shown->context);
  const int error = perform(
      shown->context, Verb, [&](Context&) { context.destroy<T>(shown); }, qp);
  if (error != 0) context.note_refused_destroy(T::of(shown), error);
  return error;
}

template <class T, sim::Verb Verb, class Public>
int destroy(Public* shown) {
  return destroy<T, Verb>(shown, nullptr);
}

// Throws `error` if `mask` has a bit that `known` lacks.
void require_known(uint64_t mask, uint64_t known, std::string_view name, int error = EINVAL);

}  // namespace sv::provider
