// Written by coralnpu export.

#include "coralnpu_simulator.h"

#include <string.h>

// What libcoralnpu_runtime.so exports.
#ifdef __cplusplus
extern "C" {
#endif
void* coralnpu_sim_open(const uint8_t* system, size_t bytes);
void coralnpu_sim_close(void* core);
void coralnpu_sim_write(void* core, uint32_t address, const uint32_t* words,
                        size_t count);
uint32_t coralnpu_sim_read(void* core, uint32_t address);
uint32_t coralnpu_sim_map(void* core, uint32_t buffer, const void* memory,
                          size_t bytes);
uint64_t coralnpu_sim_cycles(void* core);
#ifdef __cplusplus
}
#endif

static uint32_t map(void* core, coralnpu_buffer buffer, const void* memory,
                    size_t bytes) {
  return coralnpu_sim_map(core, (uint32_t)buffer, memory, bytes);
}

// A kernel runs when its status is first read. One that has not halted by then
// has reached the limit of CORALNPU_INSTRUCTION_LIMIT.
static int has_hung(void* core, uint32_t waits) {
  (void)core;
  return waits > 0;
}

int coralnpu_simulator_open(coralnpu_port* port, const uint8_t* system,
                            size_t bytes) {
  memset(port, 0, sizeof *port);
  port->context = coralnpu_sim_open(system, bytes);
  port->write = coralnpu_sim_write;
  port->read = coralnpu_sim_read;
  port->address = map;
  port->wait = has_hung;
  return port->context ? 0 : -1;
}

uint64_t coralnpu_simulator_cycles(const coralnpu_port* port) {
  return coralnpu_sim_cycles(port->context);
}

void coralnpu_simulator_close(coralnpu_port* port) {
  coralnpu_sim_close(port->context);
  port->context = NULL;
}
