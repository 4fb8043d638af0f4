// The pages that are made from the tables which read a trace.
#include <nlohmann/json.hpp>
#include <set>

#include "sim/config/freedoms.h"
#include "tools/reference/markdown.h"
#include "tools/trace/fields/words.h"
#include "tools/trace/files.h"
#include "tools/trace/format/rules.h"
#include "tools/trace/trace.h"

namespace sv::tools {
namespace {

using Json = nlohmann::ordered_json;

const Json& schema() {
  static const Json whole = Json::parse(trace_schema(true));
  return whole;
}

// What stands under `key` in a schema, behind any references, choices and lists; null if nothing.
const Json& find(const Json& node, const std::string& key) {
  static const Json nothing;
  if (node.contains(key)) return node[key];
  if (node.contains("$ref"))
    return find(schema()[Json::json_pointer(node["$ref"].get<std::string>().substr(1))], key);
  if (node.contains("items")) return find(node["items"], key);
  if (!node.contains("anyOf")) return nothing;
  for (const Json& choice : node["anyOf"]) {
    if (const Json& found = find(choice, key); !found.is_null()) return found;
  }
  return nothing;
}

const Json& member(const Json& object, const char* key) {
  return find(object, "properties").at(key);
}

std::string plain(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

std::string words_of(const Json& node) {
  std::vector<std::string> words;
  for (const Json& word : find(node, "enum")) words.push_back(plain(word));
  return code_list(words);
}

std::string meaning_of(const Json& property) {
  constexpr size_t kMostWords = 12;
  const size_t count = find(property, "enum").size();
  return plain(property["description"]) +
         (count > 1 && count <= kMostWords ? " Words: " + words_of(property) + "." : "");
}

std::string default_of(const Json& property) {
  const Json value = property.value("default", Json());
  return value.is_null() || value.is_object() || plain(value).empty() || value.empty()
             ? ""
             : code(plain(value));
}

std::string keys_table(const Json& object, auto is_wanted) {
  std::string text = table_head({"key", "default", "meaning"});
  for (const auto& [key, property] : find(object, "properties").items()) {
    if (is_wanted(key)) text += row({code(key), default_of(property), meaning_of(property)});
  }
  return text;
}
std::string keys_table(const Json& object) {
  return keys_table(object, [](const std::string&) { return true; });
}

// The points at which `holds(rule)` for some action.
std::string points_where(auto holds) {
  std::vector<std::string_view> names;
  for (const Word& point : words::points().words) {
    const auto suits = [&](const Word& action) {
      sim::Rule rule;
      rule.on = static_cast<sim::Point>(point.value);
      rule.action = static_cast<sim::Action>(action.value);
      return is_possible(rule.action, rule.on) && holds(rule);
    };
    if (std::ranges::any_of(words::actions().words, suits)) names.push_back(point.text);
  }
  return names.size() == words::points().words.size() ? "all" : code_list(names);
}

std::string rule_keys_table(const Json& object) {
  std::string text = table_head({"key", "at", "meaning"});
  for (const auto& entry : find(object, "properties").items()) {
    const auto applies = [&](const sim::Rule& rule) { return key_applies(entry.key(), rule); };
    text += row({code(entry.key()), points_where(applies), meaning_of(entry.value())});
  }
  return text;
}

std::string meanings_table(const Vocabulary& vocabulary) {
  std::string text = table_head({std::string(vocabulary.noun), "meaning"});
  for (const Word& word : vocabulary.words) text += row({code(word.text), std::string(word.help)});
  return text;
}

Json read_json(const ShippedFile& file) {
  return Json::parse(find_trace(file.path).text, nullptr, true, true);
}

std::string shelf_table(Shelf shelf) {
  std::string text = table_head({"name", "description"});
  for (const ShippedFile& file : shipped(shelf))
    text += row({code(file.name), read_json(file).value("description", "")});
  return text;
}

}  // namespace

std::string traces_page() {
  const Json& rule = member(schema(), "faults");
  const Json& match = member(rule, "match");
  std::string text = "## Keys of a trace\n" + keys_table(schema()) + "\n## Keys of a host\n" +
                     keys_table(member(schema(), "hosts")) + "\n## Schedules\n" +
                     meanings_table(words::schedules()) + "\n## Points\n" +
                     meanings_table(words::points()) + "\n## Actions\n" +
                     table_head({"action", "at", "what happens"});
  for (const Word& action : words::actions().words) {
    const auto is_it = [&](const sim::Rule& each) {
      return each.action == static_cast<sim::Action>(action.value);
    };
    text += row({code(action.text), points_where(is_it), std::string(action.help)});
  }
  text += "\n## Keys of a rule\n" + rule_keys_table(rule) + "\n## Keys of a match\n" +
          rule_keys_table(match) + "\nA range of lengths has these keys:\n" +
          keys_table(member(match, "length")) + "\n## Words\n" + table_head({"kind", "words"});
  for (const Vocabulary* kind : {&words::statuses(), &words::async_events(), &words::cm_events(),
                                 &words::verbs(), &words::counters()}) {
    text += row({std::string(kind->noun), code_list(kind->names())});
  }
  return text + "\n## Shipped traces\n" + shelf_table(Shelf::faults);
}

std::string devices_page() {
  const Json& device = member(schema(), "devices");
  std::string text = "## Profiles\n\n`shadowverbs traces NAME` prints one, with its sources.\n" +
                     shelf_table(Shelf::profiles) + "\n## Keys of a device\n" + keys_table(device);
  std::set<std::string_view> freedoms;
  for (const auto& [sort, title] : {std::pair{sim::Sort::borne, "What a correct program must bear"},
                                    {sim::Sort::custom, "Customs that can be broken"}}) {
    text += "\n## " + std::string(title) + "\n" + table_head({"key of `behaviour`", "meaning"});
    for (const sim::Freedom& freedom : sim::kFreedoms) {
      if (freedom.sort == sort) text += row({code(freedom.key), std::string(freedom.help)});
      freedoms.insert(freedom.key);
    }
  }
  text += "\n## Other behaviours\n" +
          keys_table(member(device, "behaviour"),
                     [&](const std::string& key) { return !freedoms.contains(key); });
  for (const auto& [key, title] : {std::pair{"allowances", "Allowances"},
                                   {"capabilities", "Capabilities"},
                                   {"limits", "Limits"},
                                   {"link", "Link"}}) {
    text += "\n## " + std::string(title) + "\n" + keys_table(member(device, key));
  }
  return text;
}

std::string scenarios_page() {
  std::string text;
  for (const Json& step : find(member(schema(), "steps"), "allOf")) {
    text += "## " + code(plain(member(step["if"], "do")["const"])) + "\n" +
            keys_table(step["then"], [](const std::string& key) { return key != "do"; }) + "\n";
  }
  for (const std::string list : {"sends", "receives", "completions", "events"})
    text +=
        "## Keys of " + list + "\n" + keys_table(schema()["definitions"].at(list + "_item")) + "\n";
  return text + "## Shipped scenarios\n" + shelf_table(Shelf::scenarios);
}

}  // namespace sv::tools
