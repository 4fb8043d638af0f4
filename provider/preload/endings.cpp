// The calls by which a program ends, or chooses what a crash does.
#include <csignal>

#include "provider/preload/interpose.h"
#include "provider/preload/kernel.h"

namespace sv::preload {
namespace {

template <class Call>
auto changing_action(int number, const Call& call) {
  const provider::KernelHooks* const hooks = kernel();
  if (hooks == nullptr) return call();
  decltype(call()) result{};
  auto change = [&] { result = call(); };
  hooks->change_signal_action(
      number, [](void* argument) { (*static_cast<decltype(change)*>(argument))(); }, &change);
  return result;
}

}  // namespace

SV_INTERPOSE(int, sigaction, int number, const struct sigaction* action, struct sigaction* before) {
  return changing_action(number, [=] { return next_sigaction()(number, action, before); });
}

#define SV_SETS_HANDLER(name)                                                       \
  SV_INTERPOSE(sighandler_t, name, int number, sighandler_t handler) {              \
    return changing_action(number, [=] { return next_##name()(number, handler); }); \
  }
SV_SETS_HANDLER(signal)
SV_SETS_HANDLER(bsd_signal)
SV_SETS_HANDLER(sysv_signal)
SV_SETS_HANDLER(__sysv_signal)

// exit() is seen by a handler that the provider registers. These run none.
#define SV_EXITS(name)                                                         \
  SV_INTERPOSE(void, name, int status) {                                       \
    if (const provider::KernelHooks* hooks = kernel()) hooks->exiting(status); \
    next_##name()(status);                                                     \
  }
SV_EXITS(_exit)
SV_EXITS(_Exit)

// AddressSanitizer calls this before it reports, unless the program has one of its own.
SV_EXPORT void __asan_on_error() {
  if (const provider::KernelHooks* hooks = kernel()) hooks->sanitizer_error();
}

}  // namespace sv::preload
