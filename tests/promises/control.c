/* Makes each call of the control header that a release shipped. */
#undef NDEBUG
#include <assert.h>
#include <infiniband/verbs.h>
#include <shadowverbs/control.h>

int main(void) {
  assert(shadowverbs_active());
  struct ibv_device** devices = ibv_get_device_list(NULL);
  struct ibv_context* context = ibv_open_device(devices[0]);
  ibv_free_device_list(devices);

  const int rule = shadowverbs_arm(
      "{\"on\": \"call\", \"match\": {\"verb\": \"ibv_alloc_pd\"}, \"do\": \"errno\","
      " \"errno\": \"ENOMEM\"}");
  assert(rule > 0 && shadowverbs_fired(rule) == 0);
  assert(shadowverbs_wait(rule, 1) == -1 && errno == ETIMEDOUT);
  assert(ibv_alloc_pd(context) == NULL && errno == ENOMEM);
  assert(shadowverbs_wait(rule, -1) == 0 && shadowverbs_fired(rule) == 1);
  assert(shadowverbs_disarm(rule) == 0);
  assert(ibv_dealloc_pd(ibv_alloc_pd(context)) == 0);
  assert(shadowverbs_counter(NULL, "port_xmit_data") == 0);
  assert(shadowverbs_arm("{") == -1 && shadowverbs_error()[0] != '\0');
  return ibv_close_device(context);
}
