// The calls in which a thread may sleep on a completion channel, for `--check`.
#include <sys/epoll.h>

#include "provider/preload/interpose.h"
#include "provider/preload/kernel.h"
#include "provider/preload/watch_hooks.h"

namespace sv::preload {
namespace {

bool is_long(int milliseconds) { return milliseconds < 0 || milliseconds > 1000; }
bool is_long(const timespec* limit) { return limit == nullptr || limit->tv_sec > 1; }

template <class Limit, class Call>
int sleep_on(const pollfd* descriptors, nfds_t count, int epoll, Limit limit, const Call& call) {
  const provider::KernelHooks* const hooks = kernel();
  auto* const mark = hooks != nullptr && is_long(limit)
                         ? hooks->watch->sleeping(descriptors, count, epoll)
                         : nullptr;
  if (mark == nullptr) return call();
  const int result = call();
  *mark = 0;
  return result;
}

}  // namespace

SV_INTERPOSE(int, poll, pollfd* descriptors, nfds_t count, int limit) {
  return sleep_on(descriptors, count, -1, limit,
                  [=] { return next_poll()(descriptors, count, limit); });
}

SV_INTERPOSE(int, __poll_chk, pollfd* descriptors, nfds_t count, int limit, size_t room) {
  if (count <= room / sizeof(pollfd)) return our_poll(descriptors, count, limit);
  return next___poll_chk()(descriptors, count, limit, room);
}

SV_INTERPOSE(int, ppoll, pollfd* descriptors, nfds_t count, const timespec* limit,
             const sigset_t* mask) {
  return sleep_on(descriptors, count, -1, limit,
                  [=] { return next_ppoll()(descriptors, count, limit, mask); });
}

SV_INTERPOSE(int, epoll_wait, int epoll, epoll_event* events, int most, int limit) {
  return sleep_on(nullptr, 0, epoll, limit,
                  [=] { return next_epoll_wait()(epoll, events, most, limit); });
}

SV_INTERPOSE(int, epoll_pwait, int epoll, epoll_event* events, int most, int limit,
             const sigset_t* mask) {
  return sleep_on(nullptr, 0, epoll, limit,
                  [=] { return next_epoll_pwait()(epoll, events, most, limit, mask); });
}

}  // namespace sv::preload
