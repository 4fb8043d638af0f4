// Telling rdma-core's releases apart, and refusing those that are not known.
#include "provider/abi/releases.h"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

#include "support/expect.h"
#include "support/files.h"

namespace sv::test {
namespace {

namespace fs = std::filesystem;
using provider::abi::release_in_name;

fs::path system_library() {
  link_map* object = nullptr;
  dlinfo(dlopen("libibverbs.so.1", RTLD_LAZY), RTLD_DI_LINKMAP, static_cast<void*>(&object));
  return fs::canonical(object->l_name);
}

// The system's libibverbs under the name of another release.
Result with_library_named(const std::string& name, const Words& command) {
  const TempFolder folder;
  fs::copy_file(system_library(), folder / name);
  if (name != "libibverbs.so.1") fs::create_symlink(name, folder / "libibverbs.so.1");
  return run(command, {.environment = {"LD_LIBRARY_PATH=" + folder.path()}});
}

TEST_CASE("the release is read from the library's file name") {
  CHECK(release_in_name("/usr/lib/libibverbs.so.1.14.44.0") == 44);
  CHECK(release_in_name("/a.so.1.2.3/libibverbs-1f2e.so.1.16.63.1") == 63);
  CHECK(!release_in_name("/a.so.1.2.3/libibverbs.so.1"));
  CHECK(!release_in_name("/usr/lib/libibverbs.so.1.14"));
  CHECK(!release_in_name("libibverbs.so.1.14.x"));
}

TEST_CASE("an unknown layout is refused with its reason, and no device is opened") {
  const bool is_old = release_in_name(system_library().string()) < 57;
  std::vector<std::pair<std::string, std::string>> cases{
      {"libibverbs.so.1.20.99.0", "is from rdma-core 99"},
      {"libibverbs.so.1.8.28.0", "use a newer rdma-core"},
      {"libibverbs.so.1", "cannot tell which rdma-core"},
      {is_old ? "libibverbs.so.1.15.59.0" : "libibverbs.so.1.14.44.0", "lacks the private symbols"},
  };
  if (is_old) cases.emplace_back("libibverbs.so.1.12.34.0", "does not have the private layouts");
  for (const auto& [name, reason] : cases) {
    const Result result = with_library_named(name, on_device({"ibv_devinfo"}));
    INFO(result);
    CHECK(result.printed(reason));
    CHECK(!result.printed("PORT_ACTIVE"));
    CHECK(with_library_named(name, shadowverbs({"doctor"})).status == 1);
  }
}

TEST_CASE("a later release can be tried with the newest layout, which is still checked") {
  const std::string later = "libibverbs.so.1.20.99.0";
  CHECK(with_library_named(later, on_device({"ibv_devinfo"})).printed("TRY_NEWEST_LAYOUT=1"));
  const Result result = with_library_named(
      later, on_device({"env", "SHADOWVERBS_TRY_NEWEST_LAYOUT=1", "ibv_devinfo"}));
  INFO(result);
  const bool fits = release_in_name(system_library().string()) >= provider::abi::kNewestRelease;
  CHECK(result.printed(fits ? "PORT_ACTIVE" : "shadowverbs: no device: "));
  CHECK(!result.printed("is from rdma-core 99"));
}

TEST_CASE("doctor judges the library that a program loads") {
  const TempFolder folder;
  fs::copy_file(system_library(), folder / "libibverbs.so.1.8.28.0");
  fs::create_symlink("libibverbs.so.1.8.28.0", folder / "libibverbs.so.1");
  fs::copy_file(build_path("tests/loading/bundling_program"), folder / "program");
  expect(shadowverbs({"doctor", folder / "program"}), 1, "is from rdma-core 28");
}

TEST_CASE("the libraries bring nothing into a program that it could clash with") {
  const std::string folder = build_path("lib/shadowverbs/");
  CHECK(expect({"nm", "-D", "--defined-only", folder + "libshadowverbs.so"}, 0).out == "");
  for (const char* library : {"libshadowverbs.so", "libshadowverbs-preload.so"}) {
    const Result needs = expect({"readelf", "-d", folder + library}, 0, "libc.so.6");
    CHECK(!needs.printed("libstdc++"));
    CHECK(!needs.printed("libibverbs"));
  }
  CHECK(!run({"nm", "-D", folder + "libshadowverbs-preload.so"}).printed(" _Z"));
  CHECK(!run(on_device({"cat", "/proc/self/maps"})).printed("libshadowverbs.so"));
}

}  // namespace
}  // namespace sv::test
