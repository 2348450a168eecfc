// Time passes only in system_tick and in accesses to registers.
#include "c_driver_system.h"

#include <cstdlib>
#include <cstring>
#include <deque>

#include "Vtop.h"

namespace {

// Long enough that a run can end with transfers outstanding.
constexpr uint32_t LATENCY = 40;
constexpr uint8_t DECODE_ERROR = 3;

struct Burst {
    uint32_t id, address, beats, due;
    bool failed;
};

Vtop *top;
constexpr uint32_t BUS_BYTES = sizeof(top->m_axi_rdata);
uint8_t *memory;
uint32_t cycles;
std::deque<Burst> reads, writes, responses;

bool is_due(const std::deque<Burst> &queue) { return !queue.empty() && cycles >= queue.front().due; }

Burst burst(uint32_t id, uint32_t address, uint32_t length) {
    bool failed = uint64_t{address} + (length + 1) * BUS_BYTES > SYSTEM_MEMORY_BYTES;
    return {id, address, length + 1, cycles + LATENCY, failed};
}

void drive_memory_port() {
    top->m_axi_arready = top->m_axi_awready = 1;
    top->m_axi_wready = !writes.empty();
    if ((top->m_axi_rvalid = is_due(reads))) {
        const Burst &read = reads.front();
        top->m_axi_rid = read.id;
        top->m_axi_rlast = read.beats == 1;
        top->m_axi_rresp = read.failed ? DECODE_ERROR : 0;
        if (!read.failed) std::memcpy(&top->m_axi_rdata, memory + read.address, BUS_BYTES);
    }
    if ((top->m_axi_bvalid = is_due(responses))) {
        top->m_axi_bid = responses.front().id;
        top->m_axi_bresp = responses.front().failed ? DECODE_ERROR : 0;
    }
}

void sample_memory_port() {
    if (top->m_axi_rvalid && top->m_axi_rready) {
        reads.front().address += BUS_BYTES;
        if (!--reads.front().beats) reads.pop_front();
    }
    if (top->m_axi_bvalid && top->m_axi_bready) responses.pop_front();
    if (top->m_axi_wvalid && top->m_axi_wready) {
        Burst &write = writes.front();
        const auto *data = reinterpret_cast<const uint8_t *>(&top->m_axi_wdata);
        for (uint32_t lane = 0; lane < BUS_BYTES && !write.failed; lane++)
            if (top->m_axi_wstrb >> lane & 1) memory[write.address + lane] = data[lane];
        write.address += BUS_BYTES;
        if (!--write.beats) {
            write.due = cycles + LATENCY;
            responses.push_back(write);
            writes.pop_front();
        }
    }
    if (top->m_axi_arvalid) reads.push_back(burst(top->m_axi_arid, top->m_axi_araddr, top->m_axi_arlen));
    if (top->m_axi_awvalid) writes.push_back(burst(top->m_axi_awid, top->m_axi_awaddr, top->m_axi_awlen));
}

// The control port's outputs depend on its state alone, so they hold from one edge to the next.
void tick_through(const CData &handshake) {
    while (!handshake) system_tick();
    system_tick();
}

}  // namespace

void system_tick() {
    drive_memory_port();
    top->clk = 0;
    top->eval();
    if (!top->rst) sample_memory_port();
    top->clk = 1;
    top->eval();
    cycles++;
}

void system_reset() {
    memory = static_cast<uint8_t *>(std::calloc(SYSTEM_MEMORY_BYTES, 1));
    top = new Vtop;
    top->s_axil_bready = top->s_axil_rready = 1;
    top->s_axil_wstrb = 0xf;
    top->rst = 1;
    for (int cycle = 0; cycle < 4; cycle++) system_tick();
    top->rst = 0;
}

uint32_t system_read(uint32_t offset) {
    top->s_axil_araddr = offset;
    top->s_axil_arvalid = 1;
    tick_through(top->s_axil_arready);
    top->s_axil_arvalid = 0;
    while (!top->s_axil_rvalid) system_tick();
    uint32_t value = top->s_axil_rdata;
    system_tick();
    return value;
}

void system_write(uint32_t offset, uint32_t value) {
    top->s_axil_awaddr = offset;
    top->s_axil_wdata = value;
    top->s_axil_awvalid = top->s_axil_wvalid = 1;
    tick_through(top->s_axil_awready);
    top->s_axil_awvalid = top->s_axil_wvalid = 0;
    tick_through(top->s_axil_bvalid);
}

uint32_t system_cycles() { return cycles; }
int system_irq() { return top->irq; }
uint8_t *system_memory() { return memory; }
unsigned system_open_bursts() { return reads.size() + writes.size() + responses.size(); }
