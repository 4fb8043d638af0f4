// An open device, and the table of the objects made on it.
#pragma once

#include <map>
#include <vector>

#include "provider/abi/context.h"
#include "provider/checks/leaks.h"
#include "provider/verbs/core/channel.h"
#include "provider/verbs/core/object.h"
#include "sim/os/error.h"

namespace sv::provider {

class Context {
 public:
  Context(ibv_context& shown, const std::shared_ptr<sim::Process>& process, uint32_t device);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  // Destroys what is left, as the kernel does.
  ~Context();

  static Context& of(ibv_context* shown) {
    return *static_cast<Context*>(abi::provider_data(shown));
  }

  ibv_context* shown() const { return &shown_; }
  uint32_t device() const { return device_; }
  sim::Fabric& fabric() const { return fabric_; }
  const sim::DeviceConfig& config() const { return fabric().device(device_); }
  // It is of no more use, even if the device has been added again.
  bool was_removed() const { return fabric_.record_of(device_).removals != removals_; }
  const std::shared_ptr<Channel>& async_events() const { return async_events_; }

  // The calling process. A forked child that asks gets async events of its own from then on.
  std::shared_ptr<sim::Process> process();

  // Throws EOPNOTSUPP if the capability is switched off.
  void require(bool sim::Capabilities::*capability, std::string_view name) const;
  // The size that a queue gets. Throws EINVAL if `asked` is more than `most`.
  uint32_t queue_size(std::string_view name, uint32_t asked, uint32_t sim::Limits::*limit) const;
  uint32_t sge_count(std::string_view name, uint32_t asked, uint32_t sim::Limits::*most) const;

  template <class T, class... Arguments>
  T& make(Arguments&&... arguments) {
    const auto object = std::make_shared<T>(*this, std::forward<Arguments>(arguments)...);
    add(object, T::kIsListed);
    return *object;
  }

  // The object behind a public struct, checked as the kernel checks a handle. Throws EINVAL.
  template <class T, class Public>
  Use<T> use(Public* shown) const {
    if (shown == nullptr) sim::refuse(EINVAL, "the ", T::kKind, " is null");
    const std::lock_guard lock(table_mutex());
    T& object = T::of(shown);
    return Use<T>(std::static_pointer_cast<T>(find(handle_in(shown, object), &object, T::kKind)));
  }

  template <class T, class Public>
  Use<T> use_own(Public* shown) const {
    Use<T> object = use<T>(shown);
    object->require_own();
    return object;
  }

  template <class T, class Public>
  void destroy(Public* shown) {
    T& object = T::of(shown);
    destroy(handle_in(shown, object), &object, T::kKind);
  }

  // A destroy has failed with `error`. If the object is left in the end, its note says so.
  void note_refused_destroy(const Object& object, int error);

  // This process's objects of a type that is listed: CQs.
  template <class T>
  std::vector<std::shared_ptr<T>> all() {
    std::vector<std::shared_ptr<T>> found;
    const std::lock_guard lock(table_mutex());
    for (const auto& [handle, object] : listed_[T::kKind]) {
      if (object->process().is_inherited()) continue;
      found.push_back(std::static_pointer_cast<T>(object->shared_from_this()));
    }
    return found;
  }

 private:
  template <class Public>
  static uint32_t handle_in(Public* shown, const Object& object) {
    if constexpr (requires { shown->handle; } && !std::is_same_v<Public, ibv_dm>)
      return shown->handle;
    return object.handle();
  }

  const std::shared_ptr<Object>& find(uint32_t handle, const Object* object, std::string_view kind,
                                      int error = EINVAL) const;
  void add(const std::shared_ptr<Object>& object, bool is_listed);
  void destroy(uint32_t handle, const Object* object, std::string_view kind);
  [[noreturn]] void refuse_as_busy(const Object& used) const;
  void listen(const std::shared_ptr<sim::Process>& process);
  std::vector<Leak> leaks() const;

  ibv_context& shown_;
  sim::Fabric& fabric_;
  std::shared_ptr<sim::Process> opener_;  // replaced in a forked child, under table_mutex()
  const uint32_t device_;
  const uint32_t removals_ = fabric_.record_of(device_).removals;
  std::mutex adopting_;
  std::shared_ptr<Channel> async_events_;
  std::atomic<sim::Listener>* listener_ = nullptr;
  std::map<uint32_t, std::shared_ptr<Object>> objects_;             // by handle, and so by age
  std::map<std::string_view, std::map<uint32_t, Object*>> listed_;  // by kind
  std::optional<LeakWatch> leaks_;
};

}  // namespace sv::provider
