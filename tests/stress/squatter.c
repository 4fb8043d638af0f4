// squatter DESCRIPTOR ADDRESS BYTES: maps memory where a region was, says so, and when told to,
// fails if any of it has been written.
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int count, char** words) {
  if (count != 4) return 2;
  const int line = (int)strtol(words[1], NULL, 0);
  char* const place = (char*)strtoull(words[2], NULL, 0);
  const size_t bytes = strtoull(words[3], NULL, 0);
  char sign = '.';
  if (mmap(place, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != place ||
      write(line, &sign, 1) != 1 || read(line, &sign, 1) != 1) {
    return 2;
  }
  for (size_t index = 0; index < bytes; ++index) {
    if (place[index] != 0) return 1;
  }
  return 0;
}
