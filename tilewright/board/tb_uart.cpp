// The host's end of the serial line to a simulated board. The first argument is the clock cycles in a bit.
//
// An order on stdin is a count of bytes to send, the most cycles to run, and the bytes. The answer on stdout is
// the cycles so far, the LEDs that were ever lit, a count of bytes received, and the bytes. It comes early once
// the board has sent something and fallen silent.
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <vector>

#include "Vtop.h"
#include "verilated.h"

namespace {

constexpr int FRAME_BITS = 10;

struct Transmitter {
  std::deque<uint8_t> waiting;
  double bit = 0;

  bool step(double bits_per_cycle) {
    if (waiting.empty()) return true;
    const bool level = (0x200u | waiting.front() << 1) >> int(bit) & 1;
    if ((bit += bits_per_cycle) >= FRAME_BITS) {
      bit -= FRAME_BITS;
      waiting.pop_front();
    }
    return level;
  }
};

struct Receiver {
  std::vector<uint8_t> received;
  double bit = 0, silence = 0;
  int sampled = FRAME_BITS;
  unsigned frame = 0;

  void step(bool level, double bits_per_cycle) {
    if (sampled == FRAME_BITS) {
      silence += bits_per_cycle;
      if (level) return;
      bit = silence = sampled = frame = 0;
    }
    if ((bit += bits_per_cycle) < sampled + 0.5) return;
    frame |= unsigned(level) << sampled;
    if (++sampled == FRAME_BITS && level) received.push_back(uint8_t(frame >> 1));
  }
};

}  // namespace

int main(int count, char** arguments) {
  // What Verilator prints must not mix with the answers.
  FILE* answers = fdopen(dup(STDOUT_FILENO), "wb");
  if (!std::freopen("/dev/null", "w", stdout)) return 1;
  const double bits_per_cycle = 1 / std::atof(arguments[1]);
  VerilatedContext context;
  context.commandArgs(count, arguments);
  Vtop board(&context);
  Transmitter transmitter;
  Receiver receiver;
  struct { uint32_t bytes, cycles; } order;
  struct { uint64_t cycles; uint32_t leds, bytes; } answer = {};

  while (std::fread(&order, sizeof order, 1, stdin) == 1) {
    while (order.bytes--) transmitter.waiting.push_back(uint8_t(std::getchar()));
    while (order.cycles-- && (receiver.received.empty() || receiver.silence < 2)) {
      board.rx = transmitter.step(bits_per_cycle);
      for (const bool level : {true, false}) {
        board.clk = level;
        board.eval();
      }
      if (context.gotFinish()) return 1;
      receiver.step(board.tx, bits_per_cycle);
      answer.leds |= board.leds;
      answer.cycles++;
    }
    answer.bytes = uint32_t(receiver.received.size());
    std::fwrite(&answer, sizeof answer, 1, answers);
    std::fwrite(receiver.received.data(), 1, answer.bytes, answers);
    std::fflush(answers);
    receiver.received.clear();
  }
}
