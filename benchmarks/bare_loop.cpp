// Runs one job on tb.v without cocotb, and prints the value of one register.
//
// The file `accesses` holds that register's address, then pairs of address and value. The last starts the run.
#include <cstdio>
#include <fstream>
#include <memory>
#include <utility>
#include <vector>

#include "Vtop.h"

static void tick(Vtop& tb) {
    tb.clk = 1;
    tb.eval();
    tb.clk = 0;
    tb.eval();
    if (Verilated::gotFinish()) std::exit(1);
}

static unsigned transfer(Vtop& tb, bool write, unsigned address, unsigned value) {
    tb.write = write;
    tb.address = address;
    tb.value = value;
    tb.request = !tb.request;
    while (tb.served != tb.request) tick(tb);
    return tb.result;
}

int main(int argc, char** argv) {
    Verilated::commandArgs(argc, argv);
    const auto model = std::make_unique<Vtop>("");
    Vtop& tb = *model;
    tb.eval();

    std::ifstream file("accesses");
    unsigned wanted, address, value;
    std::vector<std::pair<unsigned, unsigned>> writes;
    file >> wanted;
    while (file >> address >> value) writes.emplace_back(address, value);

    for (const auto& write : writes) {
        tb.running = &write == &writes.back();
        transfer(tb, true, write.first, write.second);
    }
    while (!tb.interrupted) tick(tb);
    std::printf("%u\n", transfer(tb, false, wanted, 0));
    tb.final();
}
