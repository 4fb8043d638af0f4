// The verbs objects of a scenario, by name. A destroyed one keeps its entry, since completions
// and keys can outlive it.
#pragma once

#include <infiniband/verbs.h>

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/cli/error.h"
#include "tools/replay/player/world.h"
#include "tools/trace/step.h"

namespace sv::tools::replay {

struct Destroyer {
  int operator()(ibv_context* context) const { return ibv_close_device(context); }
  int operator()(ibv_pd* pd) const { return ibv_dealloc_pd(pd); }
  int operator()(ibv_mr* mr) const { return ibv_dereg_mr(mr); }
  int operator()(ibv_mw* mw) const { return ibv_dealloc_mw(mw); }
  int operator()(ibv_comp_channel* channel) const { return ibv_destroy_comp_channel(channel); }
  int operator()(ibv_cq* cq) const { return ibv_destroy_cq(cq); }
  int operator()(ibv_srq* srq) const { return ibv_destroy_srq(srq); }
  int operator()(ibv_qp* qp) const { return ibv_destroy_qp(qp); }
  int operator()(ibv_ah* ah) const { return ibv_destroy_ah(ah); }
};

template <class Object>
using Owned = std::unique_ptr<Object, Destroyer>;

struct Region {
  std::vector<uint8_t> bytes;
  Owned<ibv_mr> handle;
  uint32_t lkey = 0;
  uint32_t rkey = 0;

  // Throws if they do not lie within it.
  std::span<uint8_t> part(uint64_t offset, uint64_t length);
};

// With what the region of this name holds from this offset on when it is made.
void fill_as_new(std::span<uint8_t> bytes, const std::string& region, uint64_t offset);

struct Window {
  Owned<ibv_mw> handle;
  uint32_t rkey = 0;
};

struct Cq {
  Owned<ibv_comp_channel> channel;
  Owned<ibv_cq> handle;
};

struct Srq {
  Owned<ibv_srq> handle;
};

struct Qp {
  Owned<ibv_qp> handle;
  uint32_t number = 0;
  uint32_t device = 0;
  uint8_t port = 1;
  std::string peer;
};

template <class Entry>
class Named {
 public:
  explicit Named(std::string noun) : noun_(std::move(noun)) {}

  bool lives(const std::string& name) const {
    const auto found = entries_.find(name);
    return found != entries_.end() && found->second.handle;
  }

  Entry& at(const std::string& name) {
    const auto found = entries_.find(name);
    if (found == entries_.end()) throw Error("there is no " + label(name));
    return found->second;
  }

  auto* handle(const std::string& name) {
    if (!at(name).handle) throw Error("the " + label(name) + " has been destroyed");
    return at(name).handle.get();
  }

  Entry& add(const std::string& name, Entry entry) {
    if (lives(name)) throw Error("there is already a " + label(name));
    return entries_[name] = std::move(entry);
  }

  // Empty if none passes the test.
  template <class Test>
  std::string name_where(Test test) const {
    for (const auto& [name, entry] : entries_) {
      if (test(entry)) return name;
    }
    return "";
  }

  std::string name_of(const void* object) const {
    return name_where([&](const Entry& entry) { return entry.handle.get() == object; });
  }

 private:
  std::string label(const std::string& name) const { return noun_ + " \"" + name + "\""; }

  std::string noun_;
  std::map<std::string, Entry> entries_;
};

// Members are in the order in which they depend on one another.
class Objects {
 public:
  Objects(World& world, std::optional<uint32_t> gid_index) : world(world), gid_index_(gid_index) {}

  ibv_context* context(uint32_t device);
  ibv_pd* pd(const step::Home& home);
  ibv_ah_attr path(const Qp& from, const Qp& to);
  ibv_ah* address(const Qp& from, const Qp& to);

  World& world;

 private:
  int gid_index(uint32_t device, uint8_t port);

  std::optional<uint32_t> gid_index_;
  std::map<uint32_t, Owned<ibv_context>> contexts_;
  std::map<std::pair<uint32_t, std::string>, Owned<ibv_pd>> pds_;
  std::map<std::tuple<ibv_pd*, uint8_t, uint32_t, uint8_t>, Owned<ibv_ah>> addresses_;

 public:
  Named<Region> regions{"region"};
  Named<Window> windows{"window"};
  Named<Cq> cqs{"CQ"};
  Named<Srq> srqs{"SRQ"};
  Named<Qp> qps{"QP"};
};

void stop_blocking(int descriptor);

}  // namespace sv::tools::replay
