// Listens for one word. This part goes on the MCU: it needs only a port.

#ifndef DETECTOR_H_
#define DETECTOR_H_

#include <stdbool.h>

#include "classifier.h"
#include "front_end.h"

enum {
  SAMPLE_RATE = 16000,
  // A frame is this many samples, and starts STEP_SAMPLES after the last.
  FRAME_SAMPLES = FRONT_END_INPUT0_COUNT,
  STEP_SAMPLES = SAMPLE_RATE * STEP_MS / 1000
};

typedef struct verdict {
  // Not every frame completes an input of the classifier.
  bool is_scored;
  float score;
  // The mean of the last scores has just risen to the threshold.
  bool is_word;
} verdict;

coralnpu_status detector_init(coralnpu_port* port);

coralnpu_status detector_hear(const int16_t samples[FRAME_SAMPLES],
                              verdict* result);

#endif  // DETECTOR_H_
