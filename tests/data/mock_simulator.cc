// A simulator library with the virtual table that Google's have. The core is
// the Spike driver named by MOCK_CORE; without one, nothing runs. Each call is
// logged to MOCK_LOG, and MOCK_MODE is `absent` or `hang` for those failures,
// or `highmem` for that core.

#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

class CoralNPUSimulator {
 public:
  static CoralNPUSimulator* Create();
  virtual ~CoralNPUSimulator() = default;
  virtual void ReadMem(uint32_t address, size_t size, char* data) = 0;
  virtual const uint32_t* ReadMailbox() { abort(); }
  virtual void WriteMem(uint32_t address, size_t size, const char* data) = 0;
  virtual void WriteMailbox(const uint32_t*) { abort(); }
  virtual bool WaitForTermination(int timeout) = 0;
  virtual void Run(uint32_t start) = 0;
  virtual uint64_t GetCycleCount() = 0;
  virtual bool SetTraceCallback() { abort(); }
  virtual bool SetMemoryAccessCallback() { abort(); }
  virtual bool ReadCoreState() { abort(); }
};

namespace {

void Log(const char* call, unsigned long number = 0) {
  FILE* file = fopen(getenv("MOCK_LOG"), "a");
  fprintf(file, "%s %lu\n", call, number);
  fclose(file);
}

bool Mode(const char* name) {
  return getenv("MOCK_MODE") && !strcmp(getenv("MOCK_MODE"), name);
}

class Mock : public CoralNPUSimulator {
 public:
  Mock() {
    Log("create");
    int answers[2];
    if (!getenv("MOCK_CORE") || pipe(answers)) return;
    std::string command = "exec \"$MOCK_CORE\" >/dev/fd/";
    to_ = popen((command + std::to_string(answers[1])).c_str(), "w");
    close(answers[1]);
    from_ = fdopen(answers[0], "r");
    fputs(Mode("highmem") ? "map 0 1048576\nmap 1048576 1048576\n"
                          : "map 0 8192\nmap 65536 32768\n",
          to_);
    fputs("map 2147483648 1048576\n", to_);
  }

  ~Mock() override {
    Log("delete");
    if (to_) pclose(to_), fclose(from_);
  }

  void ReadMem(uint32_t address, size_t size, char* data) override {
    memset(data, 0, size);
    if (!to_) return;
    fprintf(to_, "read %u %zu\n", address, size);
    fflush(to_);
    if (fread(data, 1, size, from_) != size) abort();
  }

  void WriteMem(uint32_t address, size_t size, const char* data) override {
    Log("write", address);
    if (!to_) return;
    fprintf(to_, "store %u %zu\n", address, size);
    fwrite(data, 1, size, to_);
  }

  void Run(uint32_t start) override { start_ = start; }

  bool WaitForTermination(int timeout) override {
    Log("wait", timeout);
    if (!to_) return !Mode("hang");
    fprintf(to_, "run %u %d\n", start_, 100000000);
    fflush(to_);
    char line[200];
    if (!fgets(line, sizeof line, from_)) abort();
    cycles_ += atol(strstr(line, "instructions") + strlen("instructions"));
    return true;
  }

  uint64_t GetCycleCount() override {
    Log("cycles");
    return cycles_;
  }

 private:
  FILE *to_ = nullptr, *from_ = nullptr;
  uint32_t start_ = 0;
  uint64_t cycles_ = 1000000000;
};

}  // namespace

CoralNPUSimulator* CoralNPUSimulator::Create() {
  return Mode("absent") ? nullptr : new Mock;
}

#ifndef OLD_BUILD
#define FACTORY(name)                                     \
  extern "C" void* coralnpu_simulator_##name##_create() { \
    return CoralNPUSimulator::Create();                   \
  }
FACTORY(mpact)
FACTORY(spike)
FACTORY(verilator)
FACTORY(fpga)
#endif
