// copy_probe BYTES CALLS: the nanoseconds that one bare process_vm_writev to another process takes.
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <string>
#include <vector>

#include "stopwatch.h"

int main(int count, char** arguments) {
  if (count != 3) return 2;
  std::vector<char> bytes(std::stoul(arguments[1]), 1);
  const pid_t target = fork();
  if (target == 0) return pause();
  const iovec whole{bytes.data(), bytes.size()};
  bool copied = target > 0;
  const double time = sv::bench::nanoseconds_each(std::stol(arguments[2]), [&] {
    copied = copied && process_vm_writev(target, &whole, 1, &whole, 1, 0) == std::ssize(bytes);
  });
  copied ? static_cast<void>(std::printf("%f\n", time)) : std::perror("process_vm_writev");
  if (target > 0) kill(target, SIGKILL);
  wait(nullptr);
  return copied ? 0 : 1;
}
