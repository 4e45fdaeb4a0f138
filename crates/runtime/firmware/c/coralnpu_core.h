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
#define CORALNPU_BUFFER(name, bytes, in_section) \
  CORALNPU_ALIGNED __attribute__((               \
      section(in_section))) uint8_t name[CORALNPU_MAX(bytes, 1)]

// Defines a window: room in ITCM for the kernels of overlaid models.
#define CORALNPU_WINDOW(name, bytes)                               \
  __attribute__((aligned(16), section(".rodata.coralnpu_window"))) \
  const uint8_t name[CORALNPU_MAX(bytes, 1)] = {0}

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

// Kernels overwrite DTCM. Has calls save all of it but the whole rows between
// `spare_start` and `spare_end`, if those are in DTCM.
static inline void coralnpu_core_save(coralnpu_core_model* model,
                                      uint32_t dtcm_start, uint32_t dtcm_end,
                                      uint32_t spare_start,
                                      uint32_t spare_end) {
  uint32_t low_end = (spare_start + 15) & ~15u, high_start = spare_end & ~15u;
  if (low_end < dtcm_start || low_end > high_start || high_start > dtcm_end) {
    low_end = high_start = dtcm_end;
  }
  model->saved[0].start = dtcm_start;
  model->saved[0].bytes = low_end - dtcm_start;
  model->saved[1].start = high_start;
  model->saved[1].bytes = dtcm_end - high_start;
}

#endif  // CORALNPU_CORE_H_
