// Written by coralnpu export.
//
// The driver with which a host CPU runs exported models on a Coral NPU. All
// models share it. It is not thread-safe: make one call at a time on a port.

#ifndef CORALNPU_DRIVER_H_
#define CORALNPU_DRIVER_H_

#include <stddef.h>
#include <stdint.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The host must be little-endian, as the NPU is."
#endif

// A model builds only with a driver of the version that it was exported for.
#define CORALNPU_DRIVER_VERSION 1

// Constants, arenas and states start at a multiple of this.
#define CORALNPU_ALIGNMENT 64

// Goes at the start of a definition, to align it so.
#ifndef CORALNPU_ALIGNED
#if defined(__GNUC__)
#define CORALNPU_ALIGNED __attribute__((aligned(CORALNPU_ALIGNMENT)))
#elif defined(__cplusplus)
#define CORALNPU_ALIGNED alignas(CORALNPU_ALIGNMENT)
#else
#define CORALNPU_ALIGNED _Alignas(CORALNPU_ALIGNMENT)
#endif
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef enum coralnpu_status {
  CORALNPU_OK = 0,
  // The call has not ended: poll again.
  CORALNPU_RUNNING = 1,
  // The core is running another call.
  CORALNPU_BUSY = -1,
  // A buffer is missing or misaligned, or the core cannot reach it.
  CORALNPU_BAD_BUFFER = -2,
  // A kernel trapped.
  CORALNPU_TRAP = -3,
  // The port's `wait` gave up, or the call was cancelled.
  CORALNPU_TIMEOUT = -4,
  // On the core alone: the DMA engine was busy, or did not load a kernel.
  CORALNPU_DMA_FAILED = -5
} coralnpu_status;

// The buffers that the core reaches over its bus. It only reads the constants.
typedef enum coralnpu_buffer {
  CORALNPU_CONSTANTS,
  CORALNPU_ARENA,
  CORALNPU_STATE
} coralnpu_buffer;

// One core, and how this board reaches it. Zero it, then set the functions.
// An `address` is the core's own: add the base of its slave port.
typedef struct coralnpu_port {
  void* context;
  // Writes `count` words to a TCM or the control block, after all earlier
  // writes of the host.
  void (*write)(void* context, uint32_t address, const uint32_t* words,
                size_t count);
  // Reads a word of the control block, before all later reads of the host.
  uint32_t (*read)(void* context, uint32_t address);
  // Where the core sees `memory`, or 0 if it does not. Each call of a model
  // asks for its buffers in order.
  uint32_t (*address)(void* context, coralnpu_buffer buffer, const void* memory,
                      size_t bytes);
  // Write back, and drop, what the host's data cache holds of `memory`. NULL
  // on a host with no such cache.
  void (*clean)(void* context, const void* memory, size_t bytes);
  void (*invalidate)(void* context, void* memory, size_t bytes);
  // Lets time pass while a kernel runs. `waits` counts from 0 for each kernel.
  // Returns 0 to go on, and anything else to give up. NULL spins for ever.
  int (*wait)(void* context, uint32_t waits);
  // The driver's own.
  const struct coralnpu_model* owner;
  int was_interrupted;
} coralnpu_port;

// An input or a result.
typedef struct coralnpu_tensor {
  const char* name;
  uint32_t arena_offset;
  uint32_t bytes;
} coralnpu_tensor;

// What an export holds. Only the driver reads it.
typedef struct coralnpu_program {
  const uint32_t* commands;
  const uint32_t* code;
  const void* constants;
  // NULL if each byte of the state starts as `state_fill`.
  const void* initial_state;
  uint32_t constants_bytes;
  uint32_t arena_bytes;
  uint32_t state_bytes;
  uint32_t state_fill;
  uint32_t control_block;
} coralnpu_program;

// The commands of a program. The low four bits of the first word tell which.
enum {
  CORALNPU_OP_STOP,
  CORALNPU_OP_POINT,
  CORALNPU_OP_STRIDE,
  CORALNPU_OP_STORE,
  CORALNPU_OP_LOAD,
  CORALNPU_OP_RUN,
  CORALNPU_OP_REPEAT,
  CORALNPU_OP_END
};
#define CORALNPU_OP(op, operand) (CORALNPU_OP_##op + 16u * (operand))
// Makes an address, which each STRIDE moves by the turns of an open REPEAT.
#define CORALNPU_POINT(buffer, offset) CORALNPU_OP(POINT, buffer), (offset)
#define CORALNPU_STRIDE(depth, bytes) CORALNPU_OP(STRIDE, depth), (bytes)
// Writes the addresses made since the last STORE, at most four, to DTCM.
#define CORALNPU_STORE(address) CORALNPU_OP(STORE, address)
// Writes `count` words of the code to a TCM.
#define CORALNPU_LOAD(address, first, count) \
  CORALNPU_OP(LOAD, address), (first), (count)
#define CORALNPU_RUN(entry, kernel) CORALNPU_OP(RUN, entry), (kernel)
#define CORALNPU_REPEAT(count) CORALNPU_OP(REPEAT, 0), (count)
#define CORALNPU_END CORALNPU_OP(END, 0)
#define CORALNPU_STOP CORALNPU_OP(STOP, 0)

#define CORALNPU_MAX_DEPTH 4

// One instance of a model. Only `kernel` and `trap_pc` are for the caller to
// read.
typedef struct coralnpu_model {
  const coralnpu_program* program;
  coralnpu_port* port;
  uint8_t* arena;
  uint8_t* state;
  // The kernel that started last, as a position in the list of NAME.json.
  uint32_t kernel;
  // After CORALNPU_TRAP, the address of the instruction.
  uint32_t trap_pc;
  coralnpu_status status;
  const uint32_t* next;
  uint32_t addresses[3];
  uint32_t waits;
  uint32_t depth;
  struct {
    const uint32_t* body;
    uint32_t count;
    uint32_t turns;
  } repeats[CORALNPU_MAX_DEPTH];
} coralnpu_model;

// A model's header wraps each of these, and says what it does.
coralnpu_status coralnpu_init(coralnpu_model* model,
                              const coralnpu_program* program,
                              coralnpu_port* port, void* arena, void* state);
coralnpu_status coralnpu_reset(coralnpu_model* model);
coralnpu_status coralnpu_invoke(coralnpu_model* model);
coralnpu_status coralnpu_start(coralnpu_model* model);
coralnpu_status coralnpu_poll(coralnpu_model* model);
void coralnpu_cancel(coralnpu_model* model);

#ifdef __cplusplus
}
#endif

#endif  // CORALNPU_DRIVER_H_
