// Runs Spike on the Coral NPU's memory map, behind the protocol described in
// src/oracle.rs.

#include <chrono>
#include <iostream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "riscv/mmu.h"
#include "riscv/processor.h"
#include "riscv/simif.h"

namespace {

constexpr char kIsa[] =
    "rv32imf_zicsr_zicntr_zifencei_zbb_zicclsm_zve32f_zvl128b_zfbfmin_zvfbfmin_"
    "zvfbfwma";
// Spike does not know mpause, so a clean halt is a trap on this word.
constexpr reg_t kMpause = 0x08000073;
// No trap has this cause. A trap ends step() before the handler runs, so mcause
// shows the first one.
constexpr reg_t kNoTrap = 0xff;
constexpr size_t kPageBytes = 4096;

class System : public simif_t {
 public:
  System() : core_(kIsa, "m", &config(), this, 0, false, stderr, std::cerr) {
    harts_[0] = &core_;
  }

  // Makes `size` bytes at `base` exist, in whole pages, and returns them.
  char* Map(reg_t base, size_t size) {
    regions_[base].resize((size + kPageBytes - 1) / kPageBytes * kPageBytes);
    return regions_[base].data();
  }

  void Run(reg_t entry, uint64_t limit) {
    core_.reset();
    core_.get_mmu()->flush_tlb();
    state_t& state = *core_.get_state();
    state.pc = entry;
    // The core starts with its float and vector units on.
    core_.put_csr(CSR_MSTATUS, MSTATUS_FS | MSTATUS_VS);
    core_.put_csr(CSR_MCAUSE, kNoTrap);
    constexpr uint64_t kBatch = 10000;
    auto start = std::chrono::steady_clock::now();
    while (state.minstret->read() < limit && state.mcause->read() == kNoTrap) {
      core_.step(kBatch);
    }
    std::chrono::nanoseconds elapsed = std::chrono::steady_clock::now() - start;
    bool halted = state.mcause->read() == CAUSE_ILLEGAL_INSTRUCTION &&
                  state.mtval->read() == kMpause;
    std::cout << (state.mcause->read() == kNoTrap
                      ? "hung"
                      : (halted ? "halted" : "fault"))
              << " pc " << uint32_t(state.mepc->read()) << " instructions "
              << state.minstret->read() << " nanoseconds " << elapsed.count()
              << std::endl;
  }

  char* addr_to_mem(reg_t address) override {
    for (auto& [base, bytes] : regions_) {
      if (address - base < bytes.size()) return &bytes[address - base];
    }
    return nullptr;
  }
  bool mmio_load(reg_t, size_t, uint8_t*) override { return false; }
  bool mmio_store(reg_t, size_t, const uint8_t*) override { return false; }
  void proc_reset(unsigned) override {}
  const cfg_t& get_cfg() const override { return config(); }
  const std::map<size_t, processor_t*>& get_harts() const override {
    return harts_;
  }
  const char* get_symbol(uint64_t) override { return nullptr; }

 private:
  static const cfg_t& config() {
    static const cfg_t config;
    return config;
  }

  std::map<reg_t, std::vector<char>> regions_;
  std::map<size_t, processor_t*> harts_;
  processor_t core_;
};

}  // namespace

int main() {
  System system;
  for (std::string line; std::getline(std::cin, line);) {
    std::string command;
    uint64_t address = 0, count = 0;
    std::istringstream(line) >> command >> address >> count;
    if (command == "write") {
      std::cin.read(system.Map(address, count), count);
    } else if (command == "map") {
      system.Map(address, count);
    } else if (command == "store") {
      std::cin.read(system.addr_to_mem(address), count);
    } else if (command == "read") {
      std::cout.write(system.addr_to_mem(address), count).flush();
    } else if (command == "run") {
      system.Run(address, count);
    }
  }
}
