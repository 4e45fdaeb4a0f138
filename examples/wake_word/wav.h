// Reads a WAV file of 16-bit mono PCM, on a little-endian machine.

#ifndef WAV_H_
#define WAV_H_

#include <stddef.h>
#include <stdint.h>

typedef struct wav {
  uint32_t rate;
  size_t count;
  // The caller frees them.
  int16_t* samples;
} wav;

// Gives NULL, or what is wrong with the file.
const char* wav_read(const char* path, wav* sound);

#endif  // WAV_H_
