// What all verbs objects share: a handle, a count against the device's limits, and users.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "provider/checks/leaks.h"
#include "sim/process/process.h"

namespace sv::provider {

class Context;

// Guards the tables of objects and of event sources. It is held briefly, and across a fork.
std::mutex& table_mutex();

// "2 QPs, 1 region and 1 window", from the kind of each object.
std::string list_by_kind(std::span<const std::string_view> kinds);

// A share of a device's limit, which all processes of the fabric count towards.
class Quota {
 public:
  // Throws ENOMEM.
  Quota(sim::Process& process, uint32_t device, sim::Resource resource, uint32_t amount = 1);
  Quota(const Quota&) = delete;
  Quota& operator=(const Quota&) = delete;
  ~Quota() { used_ -= amount_; }

 private:
  std::atomic<uint32_t>& used_;
  const uint32_t amount_;
};

class Object : public std::enable_shared_from_this<Object> {
 public:
  Object(Context& context, std::optional<sim::Resource> counted_as, uint32_t amount);
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;

  virtual std::string_view kind() const = 0;

  // The program is destroying it: the first may refuse, and the second may wait for the program.
  // Neither is called when the device is closed over it.
  virtual void check_unused() const {}
  virtual void take_leave() {}

  // Whether it holds a Use of `other`. Asked under table_mutex(), to explain EBUSY.
  virtual bool uses(const Object& /*other*/) const { return false; }

  Context& context() const { return context_; }
  sim::Process& process() const { return *process_; }
  const std::shared_ptr<sim::Process>& shared_process() const { return process_; }
  sim::Fabric& fabric() const { return process_->fabric(); }
  uint32_t handle() const { return handle_; }

  // Throws for an object that the parent made before a fork, which stays the parent's.
  void require_own() const {
    if (process_->is_inherited()) [[unlikely]]
      refuse_inherited();
  }

  std::atomic<uint32_t> users = 0;
  Provenance provenance;  // under table_mutex()

 private:
  [[noreturn]] void refuse_inherited() const;

  Context& context_;
  const std::shared_ptr<sim::Process> process_;
  const uint32_t handle_;
  std::optional<Quota> quota_;
};

// The base of each type of object. It holds the struct that the program sees.
template <class Self, class Public>
class ObjectOf : public Object {
 public:
  // Whether Context::all() can find them.
  static constexpr bool kIsListed = false;

  // From any pointer to the start of a Public.
  static Self& of(const void* shown) {
    return *static_cast<Self*>(static_cast<const Shown*>(shown)->owner);
  }
  Public& shown() { return shown_.value; }
  std::string_view kind() const override { return Self::kKind; }

 private:
  friend Self;

  explicit ObjectOf(Context& context, std::optional<sim::Resource> counted_as = {},
                    uint32_t amount = 1)
      : Object(context, counted_as, amount) {}

  struct Shown {
    Public value;
    ObjectOf* owner;
  };

  Shown shown_{{}, this};
};

// One object's hold on another, which cannot be destroyed meanwhile.
template <class T>
class Use {
 public:
  Use() = default;
  explicit Use(std::shared_ptr<T> object) : object_(std::move(object)) { ++object_->users; }
  Use(Use&& other) noexcept = default;
  Use& operator=(Use other) noexcept {
    object_.swap(other.object_);
    return *this;
  }
  ~Use() {
    if (object_) --object_->users;
  }

  explicit operator bool() const { return object_ != nullptr; }
  T& operator*() const { return *object_; }
  T* operator->() const { return object_.get(); }
  T* get() const { return object_.get(); }
  bool is(const Object& object) const { return object_.get() == &object; }

 private:
  std::shared_ptr<T> object_;
};

}  // namespace sv::provider
