// Written by coralnpu export.
//
// What exported models share in a program that runs on the Coral NPU's own
// core. Include a model's NAME_core.h, and link its NAME.o.

#ifndef CORALNPU_CORE_H_
#define CORALNPU_CORE_H_

// For the status codes and the alignment. The driver itself is not linked.
#include "coralnpu_driver.h"

#define CORALNPU_MAX(a, b) ((a) > (b) ? (a) : (b))

// Defines an arena or a state in a section such as NAME_RAM_SECTION.
#define CORALNPU_BUFFER(name, bytes, in_section)         \
  CORALNPU_ALIGNED __attribute__((section(in_section))) \
  uint8_t name[CORALNPU_MAX(bytes, 1)]

// Defines a window: room in ITCM for the kernels of overlaid models.
#define CORALNPU_WINDOW(name, bytes)                                      \
  __attribute__((aligned(16), section(".rodata.coralnpu_window"))) const \
      uint8_t name[CORALNPU_MAX(bytes, 1)] = {0}

// One instance of a model. The object's code reads it, and the caller does not.
typedef struct coralnpu_core_model {
  uint8_t* arena;
  uint8_t* state;
  const uint8_t* constants;
  const uint8_t* pages;
  const void* window;
  uint32_t first_page_bytes;
  uint8_t* frame;
  // What a call saves of DTCM, and puts back.
  struct {
    uint32_t start;
    uint32_t bytes;
  } saved[2];
} coralnpu_core_model;

// Whether kernels can use a buffer, which they cannot in a TCM.
static inline int coralnpu_core_reaches(const void* buffer, uint32_t dtcm_end) {
  return (uintptr_t)buffer >= dtcm_end &&
         (uintptr_t)buffer % CORALNPU_ALIGNMENT == 0;
}

// Kernels overwrite DTCM below `data_end` and from `stack_start`. Has calls
// save that, but for what lies between `spare_start` and `spare_end`.
static inline void coralnpu_core_save(coralnpu_core_model* model,
                                      uint32_t dtcm_start, uint32_t data_end,
                                      uint32_t stack_start, uint32_t dtcm_end,
                                      uint32_t spare_start,
                                      uint32_t spare_end) {
  uint32_t low_end = data_end, high_start = stack_start, high_end = dtcm_end;
  if (spare_start < spare_end && spare_start >= dtcm_start &&
      spare_end <= dtcm_end) {
    if (spare_end >= data_end) {
      if (spare_start < data_end) low_end = spare_start;
      if (spare_start <= stack_start && spare_end > stack_start) {
        high_start = spare_end;
      }
    } else if (stack_start == dtcm_end || stack_start == data_end) {
      low_end = spare_start;
      high_start = spare_end;
      if (stack_start == dtcm_end) high_end = data_end;
    }
  }
  model->saved[0].start = dtcm_start;
  model->saved[0].bytes = low_end - dtcm_start;
  model->saved[1].start = high_start;
  model->saved[1].bytes = high_end - high_start;
}

#endif  // CORALNPU_CORE_H_
