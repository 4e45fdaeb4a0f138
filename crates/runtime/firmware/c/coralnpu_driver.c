// Written by coralnpu export.

#include "coralnpu_driver.h"

// A freestanding compiler has no <string.h>.
#if __STDC_HOSTED__
#include <string.h>
#else
#ifdef __cplusplus
extern "C" {
#endif
void* memcpy(void* to, const void* from, size_t bytes);
void* memset(void* to, int value, size_t bytes);
#ifdef __cplusplus
}
#endif
#endif

// The registers of the control block, and their bits.
enum { CONTROL = 0, START_PC = 4, STATUS = 8, MEPC = 0x104 };
enum { IN_RESET = 1, CLOCK_GATED = 2 };
enum { HALTED = 1, FAULTED = 2 };

// For a function that is smaller to call than to repeat.
#ifdef __GNUC__
#define OUT_OF_LINE __attribute__((noinline))
#else
#define OUT_OF_LINE
#endif

OUT_OF_LINE static void put(const coralnpu_model* model, uint32_t address,
                            const uint32_t* words, size_t count) {
  model->port->write(model->port->context, address, words, count);
}

OUT_OF_LINE static void set(const coralnpu_model* model, uint32_t offset,
                            uint32_t value) {
  put(model, model->program->control_block + offset, &value, 1);
}

static uint32_t get(const coralnpu_model* model, uint32_t offset) {
  const coralnpu_port* port = model->port;
  return port->read(port->context, model->program->control_block + offset);
}

static void clean(const coralnpu_port* port, const void* memory, size_t bytes) {
  if (port->clean && bytes) port->clean(port->context, memory, bytes);
}

static void invalidate(const coralnpu_port* port, void* memory, size_t bytes) {
  if (port->invalidate && bytes) port->invalidate(port->context, memory, bytes);
}

// Asks where the core sees each buffer, and tells whether it can use them all.
static int locate_all(coralnpu_model* model) {
  const void* memory[3];
  uint32_t bytes[3], buffer;
  memory[CORALNPU_CONSTANTS] = model->program->constants;
  memory[CORALNPU_ARENA] = model->arena;
  memory[CORALNPU_STATE] = model->state;
  bytes[CORALNPU_CONSTANTS] = model->program->constants_bytes;
  bytes[CORALNPU_ARENA] = model->program->arena_bytes;
  bytes[CORALNPU_STATE] = model->program->state_bytes;
  for (buffer = 0; buffer < 3; ++buffer) {
    uint32_t address = 0;
    if (memory[buffer])
      address =
          model->port->address(model->port->context, (coralnpu_buffer)buffer,
                               memory[buffer], bytes[buffer]);
    model->addresses[buffer] = address;
    if (bytes[buffer] && (!address || address % CORALNPU_ALIGNMENT)) return 0;
  }
  return 1;
}

// Stops the core, and gives it and the buffers back.
static coralnpu_status finish(coralnpu_model* model, coralnpu_status status) {
  set(model, CONTROL, IN_RESET | CLOCK_GATED);
  invalidate(model->port, model->arena, model->program->arena_bytes);
  invalidate(model->port, model->state, model->program->state_bytes);
  model->port->owner = NULL;
  model->port->was_interrupted = status == CORALNPU_TIMEOUT;
  return model->status = status;
}

// A reset leaves the TCMs as they are.
static coralnpu_status run(coralnpu_model* model, uint32_t entry) {
  model->waits = 0;
  set(model, START_PC, entry);
  set(model, CONTROL, IN_RESET);
  set(model, CONTROL, 0);
  return CORALNPU_RUNNING;
}

// A core that was stopped in a load from its bus takes the answer for that of
// its next load. This program makes one whose value does not matter.
static void load_drain(const coralnpu_model* model) {
  uint32_t program[5];
  program[0] = 0x01002283;  // lw t0, 16(zero)
  program[1] = 0x0002a283;  // lw t0, 0(t0)
  program[2] = 0x08000073;  // mpause
  program[3] = 0x00000013;  // nop
  program[4] = model->addresses[CORALNPU_ARENA];
  put(model, 0, program, 5);
}

// Carries out commands until a kernel is running, or none is left.
static coralnpu_status advance(coralnpu_model* model) {
  const uint32_t* next = model->next;
  uint32_t row[4], operand = 0;
  size_t made = 0;
  int is_loaded = model->port->was_interrupted;
  model->port->was_interrupted = 0;
  if (is_loaded) load_drain(model);
  while (!is_loaded) {
    operand = *next / 16;
    switch (*next++ % 16) {
      case CORALNPU_OP_POINT:
        row[made++] = model->addresses[operand] + *next++;
        break;
      case CORALNPU_OP_STRIDE:
        row[made - 1] += model->repeats[operand].turns * *next++;
        break;
      case CORALNPU_OP_STORE:
        put(model, operand, row, made);
        made = 0;
        break;
      case CORALNPU_OP_LOAD:
        put(model, operand, model->program->code + next[0], next[1]);
        next += 2;
        break;
      case CORALNPU_OP_RUN:
        model->kernel = *next++;
        is_loaded = 1;
        break;
      case CORALNPU_OP_REPEAT: {
        const uint32_t inner = model->depth++;
        model->repeats[inner].count = *next++;
        model->repeats[inner].turns = 0;
        model->repeats[inner].body = next;
        break;
      }
      case CORALNPU_OP_END: {
        const uint32_t inner = model->depth - 1;
        if (++model->repeats[inner].turns < model->repeats[inner].count) {
          next = model->repeats[inner].body;
        } else {
          model->depth = inner;
        }
        break;
      }
      default:
        return finish(model, CORALNPU_OK);
    }
  }
  model->next = next;
  return run(model, operand);
}

coralnpu_status coralnpu_init(coralnpu_model* model,
                              const coralnpu_program* program,
                              coralnpu_port* port, void* arena, void* state) {
  if (port->owner) return CORALNPU_BUSY;
  model->program = program;
  model->port = port;
  model->arena = (uint8_t*)arena;
  model->state = (uint8_t*)state;
  // A call sets the other fields before it reads them.
  model->kernel = model->trap_pc = 0;
  model->status = CORALNPU_OK;
  if (!locate_all(model)) return CORALNPU_BAD_BUFFER;
  // Start-up code may have copied the constants to RAM.
  clean(port, program->constants, program->constants_bytes);
  return coralnpu_reset(model);
}

coralnpu_status coralnpu_reset(coralnpu_model* model) {
  const coralnpu_program* program = model->program;
  if (model->port->owner == model) return CORALNPU_BUSY;
  if (!program->state_bytes) return CORALNPU_OK;
  if (!model->state) return CORALNPU_BAD_BUFFER;
  if (program->initial_state) {
    memcpy(model->state, program->initial_state, program->state_bytes);
  } else {
    memset(model->state, (int)program->state_fill, program->state_bytes);
  }
  return CORALNPU_OK;
}

coralnpu_status coralnpu_start(coralnpu_model* model) {
  coralnpu_port* port = model->port;
  if (port->owner) return CORALNPU_BUSY;
  if (!locate_all(model)) return model->status = CORALNPU_BAD_BUFFER;
  // The whole arena: a dirty line could be written back over the core's work.
  clean(port, model->arena, model->program->arena_bytes);
  clean(port, model->state, model->program->state_bytes);
  port->owner = model;
  model->next = model->program->commands;
  model->depth = 0;
  // A write to ITCM can hang while the core runs.
  set(model, CONTROL, IN_RESET | CLOCK_GATED);
  return advance(model);
}

coralnpu_status coralnpu_poll(coralnpu_model* model) {
  uint32_t status;
  if (model->port->owner != model) return model->status;
  status = get(model, STATUS);
  if (status & FAULTED) {
    model->trap_pc = get(model, MEPC);
    return finish(model, CORALNPU_TRAP);
  }
  return status & HALTED ? advance(model) : CORALNPU_RUNNING;
}

OUT_OF_LINE void coralnpu_cancel(coralnpu_model* model) {
  if (model->port->owner == model) finish(model, CORALNPU_TIMEOUT);
}

coralnpu_status coralnpu_invoke(coralnpu_model* model) {
  coralnpu_status status = coralnpu_start(model);
  while (status == CORALNPU_RUNNING) {
    const coralnpu_port* port = model->port;
    if (port->wait && port->wait(port->context, model->waits++)) {
      coralnpu_cancel(model);
    }
    status = coralnpu_poll(model);
  }
  return status;
}
