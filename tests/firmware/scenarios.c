// Uses the driver as a product would, on a port that can go wrong on purpose.
// `net` is tests/data/running_sum.mlir, and `other` is tests/data/matmul.mlir.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "coralnpu_simulator.h"
#include "net.h"
#include "other.h"

#define CHECK(holds) check(holds, __LINE__, #holds)
#define MAX(a, b) ((a) > (b) ? (a) : (b))

CORALNPU_ALIGNED static uint8_t
    arena[MAX(NET_ARENA_BYTES, OTHER_ARENA_BYTES) + 64];
CORALNPU_ALIGNED static uint8_t states[2][NET_STATE_BYTES];

static coralnpu_port simulator, port;
static net_model net;
static other_model other;

// If not 0, the word that takes the place of the next kernel's first.
static uint32_t sabotage;

static void check(int holds, int line, const char* text) {
  if (holds) return;
  fprintf(stderr, "line %d: %s\n", line, text);
  exit(1);
}

static uint32_t entry;

static void write_with_sabotage(void* context, uint32_t address,
                                const uint32_t* words, size_t count) {
  if (address == net_program.control_block + 4) {
    entry = words[0];
    if (sabotage) simulator.write(context, entry, &sabotage, 1);
    sabotage = 0;
  }
  simulator.write(context, address, words, count);
}

static void give(const net_model* model, float x) {
  for (int i = 0; i < NET_INPUT0_COUNT; ++i) {
    net_input0(model)[i] = x;
    net_input1(model)[i] = 2;
  }
}

// The total starts at 8, and each call halves it and adds 2x.
static float step(net_model* model, float x) {
  give(model, x);
  CHECK(net_invoke(model) == CORALNPU_OK);
  return net_output0(model)[NET_OUTPUT0_COUNT - 1];
}

static void multiply(void) {
  for (int i = 0; i < OTHER_INPUT0_COUNT; ++i) other_input0(&other)[i] = 1;
  for (int i = 0; i < OTHER_INPUT1_COUNT; ++i) other_input1(&other)[i] = 2;
  CHECK(other_invoke(&other) == CORALNPU_OK);
  for (int i = 0; i < OTHER_OUTPUT0_COUNT; ++i) {
    CHECK(other_output0(&other)[i] == 96);
  }
}

static void reset(void) {
  CHECK(step(&net, 1) == 6);
  CHECK(step(&net, 1) == 5);
  CHECK(net_reset(&net) == CORALNPU_OK);
  CHECK(step(&net, 1) == 6);
}

static void sharing(void) {
  net_model twin;
  CHECK(net_init(&twin, &port, arena, states[1]) == CORALNPU_OK);
  CHECK(step(&net, 1) == 6);
  multiply();
  CHECK(step(&twin, 3) == 10);
  memset(arena, 0xff, sizeof arena);
  CHECK(step(&net, 1) == 5);
  multiply();
  CHECK(step(&twin, 3) == 11);
}

static void polling(void) {
  coralnpu_status status;
  port.wait = NULL;
  give(&net, 1);
  CHECK(net_start(&net) == CORALNPU_RUNNING);
  CHECK(net_start(&net) == CORALNPU_BUSY);
  CHECK(net_reset(&net) == CORALNPU_BUSY);
  CHECK(other_invoke(&other) == CORALNPU_BUSY);
  other_cancel(&other);
  do status = net_poll(&net);
  while (status == CORALNPU_RUNNING);
  CHECK(status == CORALNPU_OK && net_poll(&net) == CORALNPU_OK);
  CHECK(net_output0(&net)[0] == 6 && net_output1(&net)[0] == 8);
  multiply();
}

static void trap(void) {
  sabotage = 0xffffffff;
  CHECK(other_invoke(&other) == CORALNPU_TRAP);
  CHECK(other.driver.trap_pc == entry && other.driver.kernel == 0);
  multiply();
}

static void timeout(void) {
  sabotage = 0x0000006f;  // j .
  CHECK(other_invoke(&other) == CORALNPU_TIMEOUT);
  multiply();
  CHECK(other_start(&other) == CORALNPU_RUNNING);
  other_cancel(&other);
  CHECK(other_poll(&other) == CORALNPU_TIMEOUT);
  CHECK(step(&net, 1) == 6);
}

static void bad_buffers(void) {
  CHECK(net_init(&net, &port, NULL, states[0]) == CORALNPU_BAD_BUFFER);
  CHECK(net_init(&net, &port, arena, NULL) == CORALNPU_BAD_BUFFER);
  CHECK(net_init(&net, &port, arena + 16, states[0]) == CORALNPU_BAD_BUFFER);
  CHECK(net_invoke(&net) == CORALNPU_BAD_BUFFER);
  CHECK(net_init(&net, &port, arena, arena) == CORALNPU_BAD_BUFFER);
  CHECK(net_init(&net, &port, arena + 64, states[0]) == CORALNPU_OK);
  CHECK(step(&net, 1) == 6);
}

// The host's buffers are a write-back cache of these, which the core sees.
CORALNPU_ALIGNED static uint8_t behind_arena[sizeof arena];
CORALNPU_ALIGNED static uint8_t behind_state[NET_STATE_BYTES];

static uint8_t* behind(const void* memory) {
  if (memory == arena) return behind_arena;
  return memory == states[0] ? behind_state : NULL;
}

static uint32_t address_behind(void* context, coralnpu_buffer buffer,
                               const void* memory, size_t bytes) {
  const void* seen = behind(memory) ? behind(memory) : memory;
  return simulator.address(context, buffer, seen, bytes);
}

static void clean(void* context, const void* memory, size_t bytes) {
  (void)context;
  if (behind(memory)) memcpy(behind(memory), memory, bytes);
}

static void invalidate(void* context, void* memory, size_t bytes) {
  (void)context;
  memcpy(memory, behind(memory), bytes);
}

static void cache(void) {
  port.address = address_behind;
  port.clean = clean;
  port.invalidate = invalidate;
  reset();
  multiply();
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*run)(void);
  } scenarios[] = {{"reset", reset},     {"sharing", sharing},
                   {"polling", polling}, {"trap", trap},
                   {"timeout", timeout}, {"bad_buffers", bad_buffers},
                   {"cache", cache}};
  CHECK(argc == 2);
  CHECK(coralnpu_simulator_open(&simulator, net_system, 20) != 0);
  CHECK(!coralnpu_simulator_open(&simulator, net_system, sizeof net_system));
  port = simulator;
  port.write = write_with_sabotage;
  CHECK(net_init(&net, &port, arena, states[0]) == CORALNPU_OK);
  CHECK(other_init(&other, &port, arena, NULL) == CORALNPU_OK);
  for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; ++i) {
    if (strcmp(argv[1], scenarios[i].name) != 0) continue;
    scenarios[i].run();
    printf("%s is right\n", argv[1]);
  }
  coralnpu_simulator_close(&simulator);
  return 0;
}
