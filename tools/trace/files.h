// Finding and reading traces and profiles, the user's or the shipped ones.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tools/trace/error.h"
#include "tools/trace/json/node.h"

namespace sv::tools {

enum class Shelf : uint8_t { faults, scenarios, profiles };

struct ShippedFile {
  std::string name;
  std::filesystem::path path;
};

// Sorted by name.
std::vector<ShippedFile> shipped(Shelf shelf);
bool is_shipped_profile(std::string_view name);

struct Document {
  std::string source;  // what messages call it
  std::string text;
};

// A file, or else a shipped one of that name. JSON text stands for itself, and "-" for the
// standard input.
Document find_trace(const std::string& path_or_name);
Document find_profile(const std::string& path_or_name);

// The .json files of a folder, sorted by name; any other name stands for itself.
std::vector<std::string> with_folder_opened(const std::string& name);

// Returns `read(root)`, and turns a mistake into a TraceError that names the source.
template <class Read>
auto read_document(std::string_view text, const std::string& source, Read read) {
  try {
    return read(json::parse(text));
  } catch (const json::Mistake& mistake) {
    throw TraceError(source + ":" + std::to_string(mistake.position.line) + ":" +
                     std::to_string(mistake.position.column) + ": " + mistake.what());
  }
}

}  // namespace sv::tools
