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

static void set(const coralnpu_model* model, uint32_t offset, uint32_t value) {
  const coralnpu_port* port = model->port;
  port->write(port->context, model->program->control_block + offset, &value, 1);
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

static int locate(coralnpu_model* model, coralnpu_buffer buffer,
                  const void* memory, size_t bytes) {
  const coralnpu_port* port = model->port;
  uint32_t address = 0;
  if (memory) address = port->address(port->context, buffer, memory, bytes);
  model->addresses[buffer] = address;
  return !bytes || (address && address % CORALNPU_ALIGNMENT == 0);
}

static int locate_all(coralnpu_model* model) {
  const coralnpu_program* program = model->program;
  return locate(model, CORALNPU_CONSTANTS, program->constants,
                program->constants_bytes) &&
         locate(model, CORALNPU_ARENA, model->arena, program->arena_bytes) &&
         locate(model, CORALNPU_STATE, model->state, program->state_bytes);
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
static coralnpu_status drain(coralnpu_model* model) {
  uint32_t program[5];
  program[0] = 0x01002283;  // lw t0, 16(zero)
  program[1] = 0x0002a283;  // lw t0, 0(t0)
  program[2] = 0x08000073;  // mpause
  program[3] = 0x00000013;  // nop
  program[4] = model->addresses[CORALNPU_ARENA];
  model->port->write(model->port->context, 0, program, 5);
  return run(model, 0);
}

// Carries out commands until a kernel is running, or none is left.
static coralnpu_status advance(coralnpu_model* model) {
  const coralnpu_port* port = model->port;
  const uint32_t* next = model->next;
  uint32_t row[4];
  size_t made = 0;
  for (;;) {
    const uint32_t operand = *next / 16;
    switch (*next++ % 16) {
      case CORALNPU_OP_POINT:
        row[made++] = model->addresses[operand] + *next++;
        break;
      case CORALNPU_OP_STRIDE:
        row[made - 1] += model->repeats[operand].turns * *next++;
        break;
      case CORALNPU_OP_STORE:
        port->write(port->context, operand, row, made);
        made = 0;
        break;
      case CORALNPU_OP_LOAD:
        port->write(port->context, operand, model->program->code + next[0],
                    next[1]);
        next += 2;
        break;
      case CORALNPU_OP_RUN:
        model->kernel = *next++;
        model->next = next;
        return run(model, operand);
      case CORALNPU_OP_REPEAT:
        model->repeats[model->depth].count = *next++;
        model->repeats[model->depth].turns = 0;
        model->repeats[model->depth++].body = next;
        break;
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
}

coralnpu_status coralnpu_init(coralnpu_model* model,
                              const coralnpu_program* program,
                              coralnpu_port* port, void* arena, void* state) {
  if (port->owner) return CORALNPU_BUSY;
  memset(model, 0, sizeof *model);
  model->program = program;
  model->port = port;
  model->arena = (uint8_t*)arena;
  model->state = (uint8_t*)state;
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
  return port->was_interrupted ? drain(model) : advance(model);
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

void coralnpu_cancel(coralnpu_model* model) {
  if (model->port->owner == model) finish(model, CORALNPU_TIMEOUT);
}

coralnpu_status coralnpu_invoke(coralnpu_model* model) {
  const coralnpu_port* port = model->port;
  coralnpu_status status = coralnpu_start(model);
  while (status == CORALNPU_RUNNING) {
    if (port->wait && port->wait(port->context, model->waits++)) {
      coralnpu_cancel(model);
    }
    status = coralnpu_poll(model);
  }
  return status;
}
