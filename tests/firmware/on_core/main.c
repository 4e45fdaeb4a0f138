// A user's program on the core. Its variables lie in DTCM, which kernels use
// too, and its two models share an arena and a window.

#include "digits_core.h"
#include "sum_core.h"

#define IN_DTCM __attribute__((section(".data")))

IN_DTCM int8_t inference_input[DIGITS_INPUT0_COUNT];
IN_DTCM int8_t inference_output[DIGITS_OUTPUT1_COUNT];
IN_DTCM float inference_input_1[SUM_INPUT0_COUNT];
IN_DTCM float inference_output_1[SUM_OUTPUT0_COUNT];
IN_DTCM int8_t inference_status;

CORALNPU_BUFFER(arena, CORALNPU_MAX(DIGITS_ARENA_BYTES, SUM_ARENA_BYTES),
                DIGITS_RAM_SECTION);
CORALNPU_BUFFER(state, SUM_STATE_BYTES, SUM_RAM_SECTION);
CORALNPU_WINDOW(window, CORALNPU_MAX(DIGITS_WINDOW_BYTES, SUM_WINDOW_BYTES));

IN_DTCM static int is_started;
IN_DTCM static sum_model sum;

static void copy(void* to, const void* from, size_t bytes) {
  while (bytes--) ((volatile char*)to)[bytes] = ((const char*)from)[bytes];
}

// What lies between the variables and the stack.
#ifdef SPARE
#define UNUSED (void*)0x10401, (void*)0x17801
#else
#define UNUSED NULL, NULL
#endif

int main(void) {
  digits_model digits;
  if (digits_init(&digits, ARENA, NULL, window) != CORALNPU_OK) return 7;
  digits_spare(&digits, UNUSED);
  copy(digits_input0(&digits), inference_input, sizeof inference_input);
  inference_status = digits_invoke(&digits);
  copy(inference_output, digits_output1(&digits), sizeof inference_output);

  if (!is_started && sum_init(&sum, arena, state, window)) return 8;
  is_started = 1;
  sum_spare(&sum, UNUSED);
  copy(sum_input0(&sum), inference_input_1, sizeof inference_input_1);
  for (int i = 0; i < SUM_INPUT1_COUNT; ++i) sum_input1(&sum)[i] = 1;
  inference_status |= sum_invoke(&sum);
  copy(inference_output_1, sum_output0(&sum), sizeof inference_output_1);
  return 0;
}
