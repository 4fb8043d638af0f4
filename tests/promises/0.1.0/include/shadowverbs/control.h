/* Arm a fault, wait for it to fire and read counters, from inside a test that runs under
 * `shadowverbs run`. For C99 and C++. There is nothing to link (but -ldl before glibc 2.34).
 *
 * A call that fails returns -1 and sets errno, and shadowverbs_error() says why. Outside
 * `shadowverbs run` every call fails with ENODEV. All are thread-safe.
 */
#ifndef SHADOWVERBS_CONTROL_H
#define SHADOWVERBS_CONTROL_H

#include <dlfcn.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* 1 under `shadowverbs run`, and otherwise 0. */
static inline int shadowverbs_active(void);

/* Arms one rule, written as in a trace, and returns its id. It holds from the next verb on, and
 * its counts start now. Unless it is optional or disarmed, the run fails if it never fires. */
static inline int shadowverbs_arm(const char* rule_json);

/* Removes a rule, and ends its port_down, partition or host_down. */
static inline int shadowverbs_disarm(int rule);

/* How often a rule has fired. */
static inline int64_t shadowverbs_fired(int rule);

/* Returns 0 once a rule has fired, or fails with ETIMEDOUT. A negative timeout is none. */
static inline int shadowverbs_wait(int rule, int timeout_ms);

/* A counter by its name in sysfs, summed over the ports of a device, or of all if it is NULL.
 * port_xmit_data and port_rcv_data are in bytes of payload. */
static inline int64_t shadowverbs_counter(const char* device, const char* name);

/* Why this thread's last call failed. The text lasts until its next failure. */
static inline const char* shadowverbs_error(void);

/* The rest is how these reach the library of the shadowverbs that started the program. */

struct shadowverbs_calls {
  int (*arm)(const char* rule_json);
  int (*disarm)(int rule);
  int64_t (*fired)(int rule);
  int (*wait)(int rule, int timeout_ms);
  int64_t (*counter)(const char* device, const char* name);
  const char* (*error)(void);
};

/* NOLINTBEGIN(modernize-use-nullptr): this is C */
static inline const struct shadowverbs_calls* shadowverbs_find_calls(void) {
  static const char driver[] = "/libshadowverbs";
  const size_t driver_length = sizeof driver - 1;
  const char* item = getenv("SHADOWVERBS_FABRIC_DIR") ? getenv("RDMAV_DRIVERS") : NULL;
  while (item && *item) {
    const size_t length = strcspn(item, ":;");
    if (length >= driver_length && !strncmp(item + length - driver_length, driver, driver_length)) {
      char path[4096];
      const int size = snprintf(path, sizeof path, "%.*s-control.so", (int)length, item);
      void* library = size < (int)sizeof path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
      void* calls = library ? dlsym(library, "shadowverbs_calls_v1") : NULL;
      if (calls) return (const struct shadowverbs_calls*)calls;
    }
    item += length + (item[length] != '\0');
  }
  errno = ENODEV;
  return NULL;
}

static inline int shadowverbs_active(void) { return shadowverbs_find_calls() != NULL; }
/* NOLINTEND(modernize-use-nullptr) */

static inline int shadowverbs_arm(const char* rule_json) {
  const struct shadowverbs_calls* calls = shadowverbs_find_calls();
  return calls ? calls->arm(rule_json) : -1;
}

static inline int shadowverbs_disarm(int rule) {
  const struct shadowverbs_calls* calls = shadowverbs_find_calls();
  return calls ? calls->disarm(rule) : -1;
}

static inline int64_t shadowverbs_fired(int rule) {
  const struct shadowverbs_calls* calls = shadowverbs_find_calls();
  return calls ? calls->fired(rule) : -1;
}

static inline int shadowverbs_wait(int rule, int timeout_ms) {
  const struct shadowverbs_calls* calls = shadowverbs_find_calls();
  return calls ? calls->wait(rule, timeout_ms) : -1;
}

static inline int64_t shadowverbs_counter(const char* device, const char* name) {
  const struct shadowverbs_calls* calls = shadowverbs_find_calls();
  return calls ? calls->counter(device, name) : -1;
}

static inline const char* shadowverbs_error(void) {
  const struct shadowverbs_calls* calls = shadowverbs_find_calls();
  if (calls) return calls->error();
  return getenv("SHADOWVERBS_FABRIC_DIR")
             ? "cannot load libshadowverbs-control.so from the folder that RDMAV_DRIVERS names"
             : "this program was not started by `shadowverbs run`";
}

#ifdef __cplusplus
}
#endif

#endif
