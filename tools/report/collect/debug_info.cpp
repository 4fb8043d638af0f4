#include "tools/report/collect/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <boost/core/demangle.hpp>
#include <boost/range/adaptor/reversed.hpp>
#include <cstring>
#include <filesystem>

#include "sim/os/text.h"

namespace sv::tools {
namespace {

// A report must not wait for a debuginfod server.
int find_local_debuginfo(Dwfl_Module* module, void** data, const char* name, Dwarf_Addr base,
                         const char* file, const char* link, GElf_Word crc, char** found) {
  constexpr const char* kServers = "DEBUGINFOD_URLS";
  const char* const value = std::getenv(kServers);
  const std::string servers = value != nullptr ? value : "";
  unsetenv(kServers);
  const int result = dwfl_standard_find_debuginfo(module, data, name, base, file, link, crc, found);
  if (!servers.empty()) setenv(kServers, servers.c_str(), 1);
  return result;
}

constexpr Dwfl_Callbacks kCallbacks{.find_debuginfo = find_local_debuginfo};

std::string relative_to_here(const std::filesystem::path& path) {
  std::error_code failure;
  const std::string here = std::filesystem::current_path(failure).string() + "/";
  const std::string plain = path.lexically_normal();
  return !failure && plain.starts_with(here) ? plain.substr(here.size()) : plain;
}

std::string readable(std::string_view symbol) {
  const std::string name(symbol.substr(0, symbol.find('@')));
  return name.starts_with("_Z") ? boost::core::demangle(name.c_str()) : name;
}

const char* text_of(Dwarf_Die& entry, unsigned attribute) {
  Dwarf_Attribute value;
  return dwarf_formstring(dwarf_attr_integrate(&entry, attribute, &value));
}

Dwarf_Word number_of(Dwarf_Die& entry, unsigned attribute) {
  Dwarf_Attribute value;
  Dwarf_Word number = 0;
  dwarf_formudata(dwarf_attr_integrate(&entry, attribute, &value), &number);
  return number;
}

std::string name_of(Dwarf_Die& function) {
  const char* const linked = text_of(function, DW_AT_linkage_name);
  if (linked != nullptr && std::string_view(linked).starts_with("_Z")) return readable(linked);
  const char* const name = text_of(function, DW_AT_name);
  return name != nullptr ? name : "";
}

// Without its pointer or reference, its qualifiers and its typedefs.
std::string_view plain_type_of(Dwarf_Die entry) {
  for (int depth = 0; depth < 2; ++depth) {
    Dwarf_Attribute type;
    if (dwarf_formref_die(dwarf_attr_integrate(&entry, DW_AT_type, &type), &entry) == nullptr ||
        dwarf_peel_type(&entry, &entry) != 0) {
      break;
    }
    if (const char* const name = dwarf_diename(&entry)) return name;
  }
  return "";
}

bool takes_text(Dwarf_Die& function) {
  Dwarf_Die child;
  for (int end = dwarf_child(&function, &child); end == 0; end = dwarf_siblingof(&child, &child)) {
    if (dwarf_tag(&child) != DW_TAG_formal_parameter) continue;
    const std::string_view type = plain_type_of(child);
    if (type == "char" || type == "&str" || type.starts_with("basic_string")) return true;
  }
  return false;
}

// Clang writes no table of address ranges, so each unit is asked.
Dwarf_Die* unit_at(Dwfl_Module* module, Dwarf_Addr address, Dwarf_Addr& bias) {
  for (Dwarf_Die* unit = nullptr; (unit = dwfl_module_nextcu(module, unit, &bias)) != nullptr;) {
    if (dwarf_haspc(unit, address - bias) > 0) return unit;
  }
  return nullptr;
}

// Outermost first. dwarf_getscopes() leaves an inlined function for its abstract definition, and
// does not look inside namespaces.
bool find_functions(Dwarf_Die& parent, Dwarf_Addr address, std::vector<Dwarf_Die>& found) {
  Dwarf_Die child;
  for (int end = dwarf_child(&parent, &child); end == 0; end = dwarf_siblingof(&child, &child)) {
    const int tag = dwarf_tag(&child);
    const bool holds = dwarf_haspc(&child, address) > 0;
    if (holds && (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine)) {
      found.push_back(child);
    }
    if (find_functions(child, address, found) || holds) return true;
  }
  return false;
}

// Empty if there are no lines for this address.
CallStack source_frames(Dwfl_Module* module, Dwarf_Addr address, const StackFrame& bare) {
  Dwarf_Addr bias = 0;
  Dwarf_Die* const unit = unit_at(module, address, bias);
  Dwarf_Line* const row = unit != nullptr ? dwarf_getsrc_die(unit, address - bias) : nullptr;
  Dwarf_Files* files = nullptr;
  if (row == nullptr || dwarf_getsrcfiles(unit, &files, nullptr) != 0) return {};
  const char* const folder = text_of(*unit, DW_AT_comp_dir);
  const auto at = [&](const char* file, uint64_t line) {
    StackFrame frame = bare;
    if (file == nullptr || line == 0) return frame;
    frame.file = relative_to_here(std::filesystem::path(folder != nullptr ? folder : "") / file);
    frame.line = line;
    return frame;
  };
  int line = 0;
  dwarf_lineno(row, &line);
  StackFrame frame = at(dwarf_linesrc(row, nullptr, nullptr), line);

  std::vector<Dwarf_Die> functions;
  find_functions(*unit, address - bias, functions);
  if (functions.empty()) return {frame};
  CallStack frames;
  for (Dwarf_Die& function : boost::adaptors::reverse(functions)) {
    frame.function = name_of(function);
    frame.takes_text = takes_text(function);
    if (frame.line != 0) frame.position = frame.line - number_of(function, DW_AT_decl_line);
    frames.push_back(frame);
    frame = at(dwarf_filesrc(files, number_of(function, DW_AT_call_file), nullptr, nullptr),
               number_of(function, DW_AT_call_line));
  }
  return frames;
}

}  // namespace

DebugInfo::DebugInfo(const std::string& path)
    : shown_path_(relative_to_here(path)), session_(dwfl_begin(&kCallbacks), dwfl_end) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return;
  module_ = dwfl_report_elf(session_.get(), "", path.c_str(), -1, 0, true);
  dwfl_report_end(session_.get(), nullptr, nullptr);
}

const CallStack& DebugInfo::frames_at(uint64_t address, bool is_return_address) {
  CallStack& frames = known_[{address, is_return_address}];
  if (!frames.empty()) return frames;
  StackFrame bare{shown_path_, address};
  if (module_ == nullptr) return frames = {bare};
  // A return address may belong to the next line, or the next function.
  if (is_return_address) --address;
  GElf_Sym symbol{};
  const char* const name =
      dwfl_module_addrinfo(module_, address, &bare.position, &symbol, nullptr, nullptr, nullptr);
  if (name != nullptr && bare.position < symbol.st_size) bare.function = readable(name);
  frames = source_frames(module_, address, bare);
  return frames.empty() ? frames = {bare} : frames;
}

std::string DebugInfo::build_id() const {
  const unsigned char* bytes = nullptr;
  GElf_Addr unused = 0;
  const int size = module_ != nullptr ? dwfl_module_build_id(module_, &bytes, &unused) : 0;
  uint64_t start = 0;
  if (size > 0) std::memcpy(&start, bytes, std::min<size_t>(size, sizeof start));
  return size > 0 ? sim::concat(sim::Hex{start}) : "";
}

}  // namespace sv::tools
