#include "tools/trace/fields/slots.h"

#include <algorithm>
#include <memory>

#include "tools/trace/fields/numbers.h"
#include "tools/trace/fields/words.h"

namespace sv::tools::slot {
namespace {

using json::Node;
using Kind = Node::Kind;

// A slot whose value is read, written and described by three functions of a plain number.
Slot converted(Integer member, std::function<uint64_t(const Node&)> read,
               std::function<Node(uint64_t)> write, std::function<Node(Definitions&)> schema) {
  return {[member, read = std::move(read)](const Node& node) { member.set(read(node)); },
          [member, write = std::move(write)] {
            const auto value = member.get();
            return value ? write(*value) : Node{};
          },
          std::move(schema)};
}

Node either_type(std::string_view first, std::string_view second) {
  return Node::object().add("type", Node::list({Node::string(first), Node::string(second)}));
}

Node number_schema(std::string_view type, Node min, Node max) {
  return either_type(type, "string")
      .add("minimum", std::move(min))
      .add("maximum", std::move(max))
      .add("pattern", Node::string("^[0-9.]"));
}

Node word_schema(const Vocabulary& vocabulary, Definitions& parts) {
  return parts.refer(vocabulary.noun, [&] { return vocabulary.schema(); });
}

uint64_t read_mtu(const Node& node) {
  static const Vocabulary mtus{
      "MTU", {{"256", 1}, {"512", 2}, {"1024", 3}, {"2048", 4}, {"4096", 5}}, {"IBV_MTU_"}};
  if (const auto code = mtus.find(node.text); code && !node.text.starts_with('-')) return *code;
  return mtus.read(Node{Kind::number, node.position, std::to_string(read_whole(node, 256, 4096))});
}

uint64_t read_device(const Node& node, const sim::FabricConfig& config) {
  std::vector<std::string_view> names;
  for (uint32_t index = 0; index < config.device_count(); ++index) {
    const std::string_view name = config.devices[index].name.view();
    if (node.text == name) return index;
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  if (looks_whole(node)) return read_whole(node, 0, config.device_count() - 1);
  if (!node.is_scalar()) node.reject("expected the name of a device, not " + node.shown());
  const auto alike = [&](std::string_view name) {
    return json::folded(name) == json::folded(node.text);
  };
  if (std::count_if(names.begin(), names.end(), alike) != 1) {
    node.reject(unknown("device", node.text, names));
  }
  const auto is_it = [&](const sim::DeviceConfig& device) { return alike(device.name.view()); };
  return std::ranges::find_if(config.devices, is_it) - config.devices.begin();
}

}  // namespace

Slot whole(Integer member, uint64_t min, uint64_t max) {
  return converted(
      member, [=](const Node& node) { return read_whole(node, min, max); }, Node::integer,
      [=](Definitions&) {
        return number_schema("integer", Node::integer(min), Node::integer(max));
      });
}

Slot real(double& member, double min, double max) {
  return {[=, &member](const Node& node) { member = read_real(node, min, max); },
          [&member] { return Node::real(member); },
          [=](Definitions&) { return number_schema("number", Node::real(min), Node::real(max)); }};
}

Slot flag(Integer member) {
  return converted(member, read_flag, Node::boolean,
                   [](Definitions&) { return of_type("boolean"); });
}

Slot duration(Integer member) {
  return converted(
      member, [](const Node& node) { return read_duration(node).count(); },
      [](uint64_t count) { return Node::string(duration_text(sim::Duration(count))); },
      [](Definitions& parts) {
        return parts.refer("duration", [] {
          const Node pattern = Node::string("^(0|[0-9.]+ ?(ns|us|\u00B5s|ms|s|min|h))$");
          return any_of({of_type("string").add("pattern", pattern),
                         Node::object().add("const", Node::integer(0))});
        });
      });
}

Slot mtu(ibv_mtu& member) {
  const auto bytes = [](uint64_t code) { return Node::integer(uint64_t{128} << code); };
  return converted(member, read_mtu, bytes, [=](Definitions&) {
    return Node::object().add("enum",
                              Node::list({bytes(1), bytes(2), bytes(3), bytes(4), bytes(5)}));
  });
}

Slot word(Integer member, const Vocabulary& vocabulary) {
  return converted(
      member, [&vocabulary](const Node& node) { return vocabulary.read(node); },
      [&vocabulary](uint64_t value) { return Node::string(vocabulary.name(value)); },
      [&vocabulary](Definitions& parts) { return word_schema(vocabulary, parts); });
}

Slot error_number(int& member) {
  static constexpr uint64_t kLargest = 4095;
  return converted(
      member,
      [](const Node& node) {
        return looks_whole(node) ? read_whole(node, 0, kLargest) : words::errnos().read(node);
      },
      [](uint64_t value) {
        const std::string_view name = words::errnos().name(value);
        return name == "unknown" ? Node::integer(value) : Node::string(name);
      },
      [](Definitions& parts) {
        return any_of({word_schema(words::errnos(), parts),
                       number_schema("integer", Node::integer(0), Node::integer(kLargest))});
      });
}

Slot version() {
  return {[](const Node& node) {
            if (read_whole(node, 0, UINT32_MAX) == 1) return;
            node.reject("this release reads version 1, not " + node.shown());
          },
          [] { return Node::integer(1); },
          [](Definitions&) {
            return Node::object().add("enum", Node::list({Node::integer(1), Node::string("1")}));
          }};
}

Slot device(Integer member, const sim::FabricConfig& config) {
  return converted(
      member, [&config](const Node& node) { return read_device(node, config); },
      [&config](uint64_t index) { return Node::string(config.devices.at(index).name.view()); },
      [](Definitions&) { return either_type("string", "integer"); });
}

Slot object(Fields fields, std::string_view noun) {
  const auto shared = std::make_shared<Fields>(std::move(fields));
  return {[=](const Node& node) { read_object(node, *shared, noun); },
          [=] { return write_object(*shared); },
          [=](Definitions& parts) { return object_schema(*shared, parts); }};
}

Slot text(std::function<void(const std::string&)> set, std::function<std::string_view()> get,
          size_t max_size) {
  return {[set = std::move(set), max_size](const Node& node) {
            if (!node.is_scalar()) node.reject("expected text, not " + node.shown());
            if (node.text.find('\0') != std::string::npos) node.reject("text cannot hold a NUL");
            if (node.text.size() > max_size) {
              node.reject("longer than the limit of " + std::to_string(max_size) + " bytes");
            }
            set(node.text);
          },
          [get = std::move(get)] { return get().empty() ? Node{} : Node::string(get()); },
          [max_size](Definitions&) {
            Node schema = of_type("string");
            return max_size == SIZE_MAX ? schema : schema.add("maxLength", Node::integer(max_size));
          }};
}

Slot text(std::string& member, size_t max_size) {
  return text([&member](const std::string& value) { member = value; },
              [&member] { return std::string_view(member); }, max_size);
}

std::vector<const Node*> items_of(const Node& node) {
  if (!node.is(Kind::list)) return {&node};
  std::vector<const Node*> items;
  items.reserve(node.items.size());
  for (const Node& item : node.items) items.push_back(&item);
  return items;
}

Node list_schema(const Node& item) { return any_of({of_type("array").add("items", item), item}); }

Slot word_set(const Bits& bits, const Vocabulary& vocabulary) {
  return {
      [bits, &vocabulary](const Node& node) {
        const auto items = items_of(node);
        if (items.empty() && !bits.may_be_empty) {
          node.reject("an empty list matches nothing; leave the key out to match anything");
        }
        bits.clear();
        for (const Node* item : items) bits.set(vocabulary.read(*item));
      },
      [bits, &vocabulary] {
        Node names = Node::list();
        for (const Word& word : vocabulary.words) {
          const bool alias = vocabulary.name(word.value) != word.text;
          if (!alias && bits.test(word.value)) names.items.push_back(Node::string(word.text));
        }
        if (names.items.empty() && !bits.may_be_empty) return Node{};
        return names.items.size() == 1 ? names.items.front() : names;
      },
      [&vocabulary](Definitions& parts) { return list_schema(word_schema(vocabulary, parts)); }};
}

Slot word_set(uint32_t& mask, const Vocabulary& vocabulary) {
  return word_set({[&mask] { mask = 0; }, [&mask](uint32_t bit) { mask |= 1U << bit; },
                   [&mask](uint32_t bit) { return (mask >> bit & 1) != 0; }, true},
                  vocabulary);
}

Slot list(const Sequence& sequence, size_t max_size, std::string_view plural) {
  return {
      [=](const Node& node) {
        const auto items = items_of(node);
        if (items.size() > max_size) {
          items[max_size]->reject("too many " + std::string(plural) + ": the limit is " +
                                  std::to_string(max_size));
        }
        sequence.reset(items.size());
        for (size_t index = 0; index < items.size(); ++index) {
          sequence.at(index).read(*items[index]);
        }
      },
      [=] {
        Node items = Node::list();
        for (size_t index = 0; index < sequence.size(); ++index) {
          items.items.push_back(sequence.at(index).write());
        }
        return items;
      },
      [=](Definitions& parts) {
        sequence.reset(1);
        const Node item = parts.refer(std::string(plural) + " item",
                                      [&] { return sequence.at(0).schema(parts); });
        return any_of(
            {of_type("array").add("items", item).add("maxItems", Node::integer(max_size)), item});
      }};
}

}  // namespace sv::tools::slot
