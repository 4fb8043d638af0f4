// The kinds of value that a field can hold.
#pragma once

#include <bitset>
#include <optional>

#include "sim/config/config.h"
#include "tools/trace/fields/field.h"
#include "tools/trace/fields/vocabulary.h"

namespace sv::tools::slot {

// Any member that is an integer, an enumeration, a duration, or an optional one.
class Integer {
 public:
  template <class Type, class = std::enable_if_t<!std::is_convertible_v<Type*, const Integer*>>>
  Integer(Type& member)
      : member_(&member),
        get_([](void* from) { return load(*static_cast<Type*>(from)); }),
        set_([](void* to, uint64_t value) { store(*static_cast<Type*>(to), value); }) {}

  std::optional<uint64_t> get() const { return get_(member_); }
  void set(uint64_t value) const { set_(member_, value); }

 private:
  using Loaded = std::optional<uint64_t>;

  template <class Type>
  static Loaded load(const Type& member) {
    if constexpr (requires { member.has_value(); }) {
      return member ? load(*member) : std::nullopt;
    } else if constexpr (std::is_same_v<Type, sim::Duration>) {
      return member.count();
    } else {
      return static_cast<uint64_t>(member);
    }
  }

  template <class Type>
  static void store(Type& member, uint64_t value) {
    if constexpr (requires { member.has_value(); }) {
      store(member.emplace(), value);
    } else {
      member = static_cast<Type>(value);
    }
  }

  void* member_;
  Loaded (*get_)(void*);
  void (*set_)(void*, uint64_t);
};

Slot whole(Integer member, uint64_t min = 0, uint64_t max = UINT32_MAX);
Slot real(double& member, double min, double max);
Slot flag(Integer member);
Slot duration(Integer member);
Slot mtu(ibv_mtu& member);
Slot word(Integer member, const Vocabulary& vocabulary);
Slot error_number(int& member);  // a name or a number; 0 is success
Slot version();
Slot device(Integer member, const sim::FabricConfig& config);  // a name, or an index
Slot object(Fields fields, std::string_view noun);

Slot text(std::function<void(const std::string&)> set, std::function<std::string_view()> get,
          size_t max_size);
Slot text(std::string& member, size_t max_size = SIZE_MAX);

template <size_t Capacity>
Slot text(sim::FixedText<Capacity>& member) {
  return text([&member](const std::string& value) { member = std::string_view(value); },
              [&member] { return member.view(); }, Capacity);
}

// A list's items. Where a list is expected, a lone item will do.
std::vector<const json::Node*> items_of(const json::Node& node);
json::Node list_schema(const json::Node& item);

// One word or a list of them, as the bits of a set.
struct Bits {
  std::function<void()> clear;
  std::function<void(uint32_t)> set;
  std::function<bool(uint32_t)> test;
  bool may_be_empty;
};
Slot word_set(const Bits& bits, const Vocabulary& vocabulary);
Slot word_set(uint32_t& mask, const Vocabulary& vocabulary);

template <size_t Size>
Slot word_set(std::bitset<Size>& bits, const Vocabulary& vocabulary) {
  return word_set({[&bits] { bits.reset(); }, [&bits](uint32_t bit) { bits.set(bit); },
                   [&bits](uint32_t bit) { return bits.test(bit); }, false},
                  vocabulary);
}

// An object whose fields come from `fields_of(member)`, written without what is at its default.
template <class Item, class FieldsOf>
Slot record(Item& member, std::string_view noun, FieldsOf fields_of) {
  return {[=, &member](const json::Node& node) { read_object(node, fields_of(member), noun); },
          [=, &member] {
            Item defaults{};
            return write_changes(fields_of(member), fields_of(defaults));
          },
          [=, &member](Definitions& parts) { return object_schema(fields_of(member), parts); }};
}

// A list, each item of which goes through `slot_of(item)`.
struct Sequence {
  std::function<void(size_t)> reset;  // to this many items at their defaults
  std::function<size_t()> size;
  std::function<Slot(size_t)> at;
};
Slot list(const Sequence& sequence, size_t max_size, std::string_view plural);

template <class Item, class SlotOf>
Slot list(std::vector<Item>& items, size_t max_size, std::string_view plural, SlotOf slot_of) {
  return list({[&items](size_t size) { items = std::vector<Item>(size); },
               [&items] { return items.size(); },
               [&items, slot_of](size_t index) { return slot_of(items[index]); }},
              max_size, plural);
}

}  // namespace sv::tools::slot
