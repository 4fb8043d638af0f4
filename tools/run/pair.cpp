#include "tools/run/pair.h"

#include <algorithm>
#include <charconv>

#include "sim/cm/listening.h"
#include "sim/os/mappings.h"
#include "sim/os/text.h"
#include "tools/cli/error.h"
#include "tools/run/hosts/cluster.h"
#include "tools/run/process/ports.h"
#include "tools/run/process/supervisor.h"

namespace sv::tools {
namespace {

using namespace std::chrono_literals;

constexpr uint16_t kAnyPort = 0;

// How long a server may go on after its client has failed.
constexpr auto kServerGrace = 500ms;

std::string replaced(std::string text, std::string_view placeholder, const std::string& value) {
  for (size_t at = 0; (at = text.find(placeholder, at)) != std::string::npos;)
    text.replace(at, placeholder.size(), value);
  return text;
}

std::string with_port(const std::string& text, uint16_t port) {
  return replaced(text, "{port}", std::to_string(port));
}

// None if the client need not wait.
std::optional<uint16_t> awaited_port(const PairOptions& options, uint16_t chosen) {
  const std::string text = with_port(options.wait_for.value_or("any"), chosen);
  if (text == "nothing") return std::nullopt;
  if (text == "any") return kAnyPort;
  uint16_t port = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), port);
  if (failure != std::errc() || end != text.data() + text.size() || port == 0) {
    throw Error("--wait-for: '" + text + "' is not a port from 1 to 65535, 'any' or 'nothing'");
  }
  return port;
}

// Another program's listener does not count, even on the port that we wait for.
bool is_listening(const Supervisor& supervisor, const sim::Fabric& fabric, uint16_t port,
                  const std::vector<TcpListener>& before) {
  if (sim::cm::is_listening(fabric, port)) return true;
  const std::vector<pid_t> server =
      fabric.has_namespaces() ? supervisor.processes() : std::vector<pid_t>();
  std::vector<TcpListener> fresh =
      tcp_listeners(server.empty() ? "self" : std::to_string(server.front()));
  std::erase_if(fresh, [&](const TcpListener& listener) {
    return (port != kAnyPort && listener.port != port) || std::ranges::count(before, listener) != 0;
  });
  if (fresh.empty()) return false;
  // With another namespace's /proc there is no telling whose it is.
  return !sim::os::has_own_proc() || std::ranges::any_of(supervisor.processes(), [&](pid_t pid) {
    return holds_any(pid, fresh);
  });
}

bool has_failed(const Child& side) { return !side.was_stopped && side.status.value_or(0) != 0; }
bool has_crashed(const Child& side) {
  return has_failed(side) && side.status > kExitSignalBase &&
         side.status <= kExitSignalBase + SIGRTMAX;
}

std::string describe(const Child& side) {
  if (side.was_stopped || !side.status) return "was stopped";
  const std::string text = "exited with status " + std::to_string(*side.status);
  const char* const signal =
      has_crashed(side) ? sigabbrev_np(*side.status - kExitSignalBase) : nullptr;
  return signal != nullptr ? text + " (SIG" + signal + ")" : text;
}

int end_without_client(Supervisor& supervisor, const Child& server) {
  supervisor.stop_all();
  supervisor.say("server " + describe(server) + " before it listened; the client was not started");
  if (has_failed(server)) return server.status.value_or(0);
  return supervisor.last_signal() != 0 ? kExitSignalBase + supervisor.last_signal() : kExitOwnError;
}

int await_both(Supervisor& supervisor, const Child& server, const Child& client,
               const PairOptions& options) {
  supervisor.wait_until([&] { return client.status || has_failed(server); });
  const bool server_failed_first = has_failed(server);
  const auto both_ended = [&] { return server.status && client.status; };
  if (server_failed_first) {
    supervisor.wait_until(both_ended, options.client_grace);
  } else if (has_failed(client)) {
    supervisor.wait_until(both_ended, kServerGrace);
  } else if (!options.stop_server && !supervisor.wait_until(both_ended, 10s) &&
             !supervisor.timed_out()) {
    supervisor.say("still waiting for the server to end (see --stop-server)");
    supervisor.wait_until(both_ended);
  }
  supervisor.stop_all();
  supervisor.say("server " + describe(server) + ", client " + describe(client));

  const Child& first = server_failed_first ? server : client;
  const Child& second = server_failed_first ? client : server;
  if (has_failed(first) && (has_crashed(first) || !has_crashed(second))) {
    return first.status.value_or(0);
  }
  return has_failed(second) ? second.status.value_or(0) : 0;
}

}  // namespace

std::vector<Option> pair_flags(PairOptions& options) {
  return {
      {"--server", "SHELL-COMMAND",
       "Start this first, and COMMAND as its client once it listens. In both, {port} stands for a "
       "free TCP port, and with --hosts {server} for the server's address",
       &options.server},
      {"--wait-for", "PORT",
       "The TCP or connection-manager port on which the server must listen, 'any' (the default) or "
       "'nothing'",
       &options.wait_for},
      {"--stop-server", "", "Stop the server when the client ends", &options.stop_server},
  };
}

std::vector<std::string> repeat_flags(const PairOptions& options) {
  std::vector<std::string> words;
  if (options.server) words.insert(words.end(), {"--server", *options.server});
  if (options.wait_for) words.insert(words.end(), {"--wait-for", *options.wait_for});
  if (options.stop_server) words.emplace_back("--stop-server");
  return words;
}

void validate(const PairOptions& options) {
  if (!options.server && (options.wait_for || options.stop_server)) {
    throw Error("--wait-for and --stop-server need --server");
  }
  if (options.server && options.server->empty()) throw Error("--server: the command is empty");
  awaited_port(options, 1);
}

int run_pair(Supervisor& supervisor, const sim::Fabric& fabric, uint32_t host,
             const PairOptions& options, std::vector<std::string> client) {
  const PortReservation reserved = reserve_port();
  const auto filled = [&](const std::string& text) {
    return with_port(
        fabric.is_cluster() ? replaced(text, "{server}", address_of_host(fabric, host)) : text,
        reserved.port);
  };
  std::ranges::transform(client, client.begin(), filled);
  const bool has_others = fabric.is_cluster() && fabric.config().network != sim::HostNetwork::own;
  client = on_host(fabric, has_others ? (host + 1) % fabric.config().hosts.size() : host, client);
  const std::optional<uint16_t> port = awaited_port(options, reserved.port);
  const std::vector<TcpListener> before = tcp_listeners();
  const Child& server = supervisor.start(
      on_host(fabric, host, {"/bin/sh", "-c", filled(options.server.value_or(""))}),
      {.label = "server", .reads_input = false});

  // A server that has turned itself into a daemon has exited, and lives on in a descendant.
  const auto is_up = [&] {
    return !server.status || (server.status == 0 && !supervisor.processes().empty());
  };
  bool is_ready = !port;
  const auto is_settled = [&] {
    is_ready = is_ready || (is_up() && is_listening(supervisor, fabric, port.value_or(0), before));
    return is_ready || !is_up() || supervisor.last_signal() != 0;
  };
  for (auto patience = 2s; !supervisor.wait_until(is_settled, patience) && !supervisor.timed_out();
       patience = 30s) {
    supervisor.say(sim::concat("still waiting for the server to listen on ",
                               port == kAnyPort ? "a TCP or connection-manager port"
                                                : sim::concat("port ", port.value_or(0)),
                               "; if it never will, see --wait-for"));
  }
  if (!is_ready) return end_without_client(supervisor, server);
  return await_both(supervisor, server, supervisor.start(client, {.label = "client"}), options);
}

}  // namespace sv::tools
