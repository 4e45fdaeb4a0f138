// Plays a WAV file to the detector, frame by frame, on the simulator.

#include <stdio.h>
#include <stdlib.h>

#include "coralnpu_simulator.h"
#include "detector.h"
#include "wav.h"

static void require(bool holds, const char* subject, const char* fault) {
  if (holds) return;
  fprintf(stderr, "error: %s: %s\n", subject, fault);
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s SOUND.wav\n", argv[0]);
    return 2;
  }
  static wav sound;
  const char* fault = wav_read(argv[1], &sound);
  require(!fault, argv[1], fault);
  require(sound.rate == SAMPLE_RATE, argv[1], "is not sampled at 16 kHz");

  coralnpu_port port;
  require(!coralnpu_simulator_open(&port, classifier_system,
                                   sizeof classifier_system),
          "the simulator", "did not start");
  require(detector_init(&port) == CORALNPU_OK, "the detector", "did not start");
  size_t scores = 0;
  for (size_t end = FRAME_SAMPLES; end <= sound.count; end += STEP_SAMPLES) {
    verdict heard;
    require(detector_hear(sound.samples + end - FRAME_SAMPLES, &heard) ==
                CORALNPU_OK,
            "the detector", "a call failed");
    if (!heard.is_scored) continue;
    ++scores;
    printf("%.2f s  %.4f%s\n", (double)end / SAMPLE_RATE, heard.score,
           heard.is_word ? "  wake word" : "");
  }
  require(scores > 0, argv[1], "is shorter than one input of the classifier");
  printf("%.0f cycles a second of sound (estimate)\n",
         (double)coralnpu_simulator_cycles(&port) * SAMPLE_RATE /
             (double)sound.count);
  coralnpu_simulator_close(&port);
  free(sound.samples);
  return 0;
}
