#include "wav.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PCM = 1 };

static const char* read_chunks(FILE* file, wav* sound) {
  char start[12];
  struct {
    char name[4];
    uint32_t bytes;
  } chunk;
  struct {
    uint16_t encoding, channels;
    uint32_t rate, bytes_a_second;
    uint16_t block_bytes, bits;
  } format = {0};

  if (!fread(start, sizeof start, 1, file) || memcmp(start, "RIFF", 4) ||
      memcmp(start + 8, "WAVE", 4)) {
    return "is not a WAV file";
  }
  for (;;) {
    if (!fread(&chunk, sizeof chunk, 1, file)) return "has no samples";
    if (!memcmp(chunk.name, "data", 4)) break;
    long rest = (long)chunk.bytes + chunk.bytes % 2;
    if (!memcmp(chunk.name, "fmt ", 4) && chunk.bytes >= sizeof format) {
      rest -= (long)fread(&format, 1, sizeof format, file);
    }
    if (fseek(file, rest, SEEK_CUR)) return strerror(errno);
  }
  if (format.encoding != PCM || format.channels != 1 || format.bits != 16) {
    return "is not 16-bit mono PCM";
  }
  *sound = (wav){format.rate, chunk.bytes / 2, malloc((size_t)chunk.bytes + 1)};
  if (!sound->samples) return "is too large";
  if (fread(sound->samples, 2, sound->count, file) == sound->count) return NULL;
  free(sound->samples);
  return "is cut short";
}

const char* wav_read(const char* path, wav* sound) {
  FILE* file = fopen(path, "rb");
  if (!file) return strerror(errno);
  const char* fault = read_chunks(file, sound);
  fclose(file);
  return fault;
}
