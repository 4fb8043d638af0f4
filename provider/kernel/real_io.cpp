// The linker sends the provider's own read() and write() here. They are meant for the real file
// behind a descriptor, so they must not come back to us through the preload library.
#include <sys/uio.h>

#include <cstdlib>

extern "C" {

ssize_t __wrap_read(int descriptor, void* buffer, size_t size) {
  const iovec whole{buffer, size};
  return readv(descriptor, &whole, 1);
}

ssize_t __wrap___read_chk(int descriptor, void* buffer, size_t size, size_t room) {
  if (size > room) std::abort();
  return __wrap_read(descriptor, buffer, size);
}

ssize_t __wrap_write(int descriptor, const void* buffer, size_t size) {
  const iovec whole{const_cast<void*>(buffer), size};
  return writev(descriptor, &whole, 1);
}
}
