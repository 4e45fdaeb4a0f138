// Calls the model `net` twice on a port that runs nothing. At each start of the
// core it prints the entry and the first bytes of both TCMs.

#include <stdio.h>
#include <string.h>

#include "net.h"

enum { DTCM = 0x10000, CONTROL = 0x30000, SHOWN = 128 };

CORALNPU_ALIGNED static uint8_t arena[NET_ARENA_BYTES];
CORALNPU_ALIGNED static uint8_t state[NET_STATE_BYTES];
static uint8_t tcms[2][SHOWN];
static uint32_t entry;

static void put(void* context, uint32_t address, const uint32_t* words,
                size_t count) {
  (void)context;
  if (address < CONTROL) {
    memcpy(&tcms[address / DTCM][address % DTCM], words, 4 * count);
  } else if (address == CONTROL + 4) {
    entry = words[0];
  } else if (words[0] == 0) {
    fwrite(&entry, 4, 1, stdout);
    fwrite(tcms, sizeof tcms, 1, stdout);
  }
}

static uint32_t halted(void* context, uint32_t address) {
  (void)context, (void)address;
  return 1;
}

static uint32_t place(void* context, coralnpu_buffer buffer, const void* memory,
                      size_t bytes) {
  (void)context, (void)memory, (void)bytes;
  return 0x20000000 + 0x1000 * (uint32_t)buffer;
}

int main(void) {
  static coralnpu_port port;
  net_model model;
  port.write = put;
  port.read = halted;
  port.address = place;
  if (net_init(&model, &port, arena, state) != CORALNPU_OK) return 1;
  fwrite(state, 5, 1, stdout);
  return net_invoke(&model) != CORALNPU_OK || net_invoke(&model) != CORALNPU_OK;
}
