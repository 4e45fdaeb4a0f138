#include "detector.h"

#include <string.h>

enum {
  FEATURES = FRONT_END_OUTPUT0_COUNT,
  FRAMES = CLASSIFIER_INPUT0_COUNT / FEATURES,
  MEAN_OF = 5
};

#define IS(type, wanted) _Generic((type)0, wanted: 1, default: 0)
_Static_assert(FRONT_END_INPUTS == 1 && IS(front_end_input0_t, int16_t) &&
                   IS(front_end_output0_t, int8_t),
               "the front end must turn int16 samples into int8 features");
_Static_assert(CLASSIFIER_INPUTS == 1 && IS(classifier_input0_t, int8_t) &&
                   CLASSIFIER_INPUT0_COUNT % FEATURES == 0,
               "the classifier must take whole frames of int8 features");
_Static_assert(CLASS >= 0 && CLASS < CLASSIFIER_OUTPUT0_COUNT,
               "the classifier has no score at CLASS");
_Static_assert(STEP_SAMPLES > 0, "STEP_MS must be above 0");

// The two models take turns, so they share an arena. C has no empty array.
CORALNPU_ALIGNED static uint8_t
    arena[FRONT_END_ARENA_BYTES > CLASSIFIER_ARENA_BYTES
              ? FRONT_END_ARENA_BYTES
              : CLASSIFIER_ARENA_BYTES];
CORALNPU_ALIGNED static uint8_t front_end_state[FRONT_END_STATE_BYTES + 1];
CORALNPU_ALIGNED static uint8_t classifier_state[CLASSIFIER_STATE_BYTES + 1];
static front_end_model front_end;
static classifier_model classifier;

static struct {
  int8_t frames[FRAMES][FEATURES];
  int frame_count;
  float scores[MEAN_OF];
  bool is_above;
} heard;

coralnpu_status detector_init(coralnpu_port* port) {
  memset(&heard, 0, sizeof heard);
  const coralnpu_status status =
      front_end_init(&front_end, port, arena, front_end_state);
  if (status != CORALNPU_OK) return status;
  return classifier_init(&classifier, port, arena, classifier_state);
}

static verdict judge(float score) {
  float sum = score;
  for (int i = 1; i < MEAN_OF; ++i) {
    sum += heard.scores[i - 1] = heard.scores[i];
  }
  heard.scores[MEAN_OF - 1] = score;
  const bool was_above = heard.is_above;
  heard.is_above = sum >= (float)(THRESHOLD * MEAN_OF);
  return (verdict){true, score, heard.is_above && !was_above};
}

coralnpu_status detector_hear(const int16_t samples[FRAME_SAMPLES],
                              verdict* result) {
  *result = (verdict){0};
  memcpy(front_end_input0(&front_end), samples, FRONT_END_INPUT0_BYTES);
  coralnpu_status status = front_end_invoke(&front_end);
  if (status != CORALNPU_OK) return status;
  memcpy(heard.frames[heard.frame_count++], front_end_output0(&front_end),
         FEATURES);
  if (heard.frame_count < FRAMES) return CORALNPU_OK;

  memcpy(classifier_input0(&classifier), heard.frames, sizeof heard.frames);
  // A classifier with no state of its own sees all but the oldest frame again.
  heard.frame_count = STREAMING ? 0 : FRAMES - 1;
  memmove(heard.frames, heard.frames + 1, (size_t)heard.frame_count * FEATURES);
  status = classifier_invoke(&classifier);
  if (status != CORALNPU_OK) return status;
  *result =
      judge(CLASSIFIER_OUTPUT0_SCALE * (classifier_output0(&classifier)[CLASS] -
                                        CLASSIFIER_OUTPUT0_ZERO_POINT));
  return CORALNPU_OK;
}
