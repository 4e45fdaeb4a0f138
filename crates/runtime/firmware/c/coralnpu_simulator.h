// Written by coralnpu export.
//
// A port for the simulator in libcoralnpu_runtime.so, so that firmware runs on
// a desktop. The simulator prints the cause of a failure on standard error.

#ifndef CORALNPU_SIMULATOR_H_
#define CORALNPU_SIMULATOR_H_

#include "coralnpu_driver.h"

#ifdef __cplusplus
extern "C" {
#endif

// Fills in `port` for a new simulated core, and returns 0 if that worked.
// `system` is a model's NAME_system: the chip and board that it was made for.
int coralnpu_simulator_open(coralnpu_port* port, const uint8_t* system,
                            size_t bytes);

// An estimate of the cycles that the core has taken since it was opened.
uint64_t coralnpu_simulator_cycles(const coralnpu_port* port);

void coralnpu_simulator_close(coralnpu_port* port);

#ifdef __cplusplus
}
#endif

#endif  // CORALNPU_SIMULATOR_H_
