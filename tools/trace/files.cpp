#include "tools/trace/files.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <memory>

#include "tools/cli/installation.h"
#include "tools/trace/fields/vocabulary.h"
#include "tools/trace/json/tidy.h"

namespace sv::tools {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot_read(const std::string& name, int error) {
  throw TraceError(name + ": cannot read it: " + std::strerror(error));
}

// It stops just past the limit, so that an endless file is refused too.
std::string read_bounded(std::FILE* file, const std::string& name) {
  std::string text;
  std::array<char, 65536> block{};
  while (text.size() <= json::kMaxBytes) {
    const size_t count = std::fread(block.data(), 1, block.size(), file);
    if (std::ferror(file) != 0) cannot_read(name, errno);
    if (count == 0) break;
    text.append(block.data(), count);
  }
  return text;
}

std::string read_bounded(const fs::path& path) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rbe"), close);
  if (!file) cannot_read(path, errno);
  return read_bounded(file.get(), path);
}

bool is_file(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path, ignored) && !fs::is_directory(path, ignored);
}

Document find_shipped(const std::string& name, std::string_view noun,
                      const std::vector<ShippedFile>& files) {
  const std::string stem =
      json::folded(name.ends_with(".json") ? fs::path(name).stem().string() : name);
  std::vector<std::string_view> names;
  for (const ShippedFile& file : files) {
    if (json::folded(file.name) == stem) return {file.name, read_bounded(file.path)};
    names.push_back(file.name);
  }
  if (name.ends_with(".json")) cannot_read(name, ENOENT);
  if (names.empty()) {
    throw TraceError(name + ": no such file, and the shipped ones are missing from " +
                     (data_folder() / "traces").string());
  }
  throw TraceError("no such file, and " + unknown("shipped " + std::string(noun), name, names) +
                   " (`shadowverbs traces` lists them)");
}

bool has_folder(const std::string& path) { return path.find('/') != std::string::npos; }

std::vector<ShippedFile> traces_in(const fs::path& folder) {
  std::vector<ShippedFile> files;
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(folder, missing)) {
    const fs::path& path = entry.path();
    if (path.extension() == ".json") files.push_back({path.stem(), path});
  }
  std::sort(files.begin(), files.end(),
            [](const ShippedFile& one, const ShippedFile& other) { return one.name < other.name; });
  return files;
}

}  // namespace

std::vector<ShippedFile> shipped(Shelf shelf) {
  constexpr std::array<const char*, 3> kFolders{"traces", "traces/scenarios", "traces/profiles"};
  return traces_in(data_folder() / kFolders.at(static_cast<size_t>(shelf)));
}

bool is_shipped_profile(std::string_view name) {
  return std::ranges::any_of(shipped(Shelf::profiles),
                             [&](const ShippedFile& file) { return file.name == name; });
}

std::vector<std::string> with_folder_opened(const std::string& name) {
  std::error_code is_no_path;
  if (!fs::is_directory(name, is_no_path)) return {name};
  std::vector<std::string> paths;
  for (const ShippedFile& file : traces_in(name)) paths.push_back(file.path);
  if (paths.empty()) throw Error(name + ": there is no .json file in this folder");
  return paths;
}

Document find_trace(const std::string& path_or_name) {
  if (path_or_name == "-") return {"<stdin>", read_bounded(stdin, "<stdin>")};
  if (is_file(path_or_name)) return {path_or_name, read_bounded(path_or_name)};
  const size_t first = path_or_name.find_first_not_of(" \t\r\n");
  if (first != std::string::npos && (path_or_name[first] == '{' || path_or_name[first] == '[')) {
    return {"<argument>", path_or_name};
  }
  if (has_folder(path_or_name)) return {path_or_name, read_bounded(path_or_name)};

  if (is_shipped_profile(path_or_name)) {
    throw TraceError(path_or_name + " is a profile, not a trace: give it to --profile");
  }
  std::vector<ShippedFile> files = shipped(Shelf::faults);
  for (ShippedFile& file : shipped(Shelf::scenarios)) files.push_back(std::move(file));
  return find_shipped(path_or_name, "trace", files);
}

Document find_profile(const std::string& path_or_name) {
  // A bare word is never a file: a program named "rxe" must not hide the profile.
  if (has_folder(path_or_name) || (path_or_name.ends_with(".json") && is_file(path_or_name))) {
    return {path_or_name, read_bounded(path_or_name)};
  }
  return find_shipped(path_or_name, "profile", shipped(Shelf::profiles));
}

}  // namespace sv::tools
