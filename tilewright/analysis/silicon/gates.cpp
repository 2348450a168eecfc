// Simulates a netlist of a library's cells, a clock edge at a time, and counts each net's toggles.
// `gate_level.py` writes the netlist and reads the counts. Only gates whose inputs changed are evaluated.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

namespace {

using List = std::vector<uint32_t>;

struct Ram {
  List read_enable, read_address, read_data, write_enable, write_address, write_data;
  std::vector<uint8_t> bits;
};

// Gates are in the order of their levels, and the flip-flops come after them.
List nets, tables, first_input, input_nets, truth, first_user, users, inputs, outputs;
// The clock's net stays low, so a flip-flop's own clock is high only where a gate holds it.
List clock_port, clocks, gated_clocks;
uint32_t logic_gates;
std::vector<Ram> rams;
std::vector<uint8_t> values;
// For each net, and then each RAM's accesses.
std::vector<uint64_t> counts, dirty;
std::vector<std::pair<uint32_t, uint8_t>> changes;
uint64_t counting;

List read_list(FILE* file) {
  uint32_t size = 0;
  if (fread(&size, sizeof size, 1, file) != 1) abort();
  List list(size);
  if (fread(list.data(), sizeof size, size, file) != size) abort();
  return list;
}

void set(uint32_t net, uint8_t value) {
  if (values[net] == value) return;
  values[net] = value;
  counts[net] += counting;
  for (uint32_t i = first_user[net]; i < first_user[net + 1]; i++) dirty[users[i] / 64] |= 1ull << users[i] % 64;
}

uint8_t evaluate(uint32_t gate) {
  uint32_t row = 0;
  for (uint32_t i = first_input[gate + 1]; i-- > first_input[gate];) row = 2 * row + values[input_nets[i]];
  return truth[tables[gate] + row];
}

template <typename Act> void each_dirty(uint32_t first, uint32_t end, Act act) {
  for (uint32_t word = first / 64; word * 64 < end; word++) {
    const uint64_t mask = end - word * 64 < 64 ? (1ull << end % 64) - 1 : ~0ull;
    while (const uint64_t waiting = dirty[word] & mask) {
      dirty[word] &= ~(waiting & -waiting);
      act(word * 64 + __builtin_ctzll(waiting));
    }
  }
}

void settle() {
  each_dirty(0, logic_gates, [](uint32_t gate) { set(nets[gate], evaluate(gate)); });
}

size_t row_at(const Ram& ram, const List& address) {
  size_t row = 0;
  for (size_t i = address.size(); i--;) row = 2 * row + values[address[i]];
  return row * ram.read_data.size();
}

void clock_ram(Ram& ram, uint64_t& accesses) {
  const size_t width = ram.read_data.size(), lane = width / ram.write_enable.size();
  if (values[ram.read_enable[0]]) {
    const size_t row = row_at(ram, ram.read_address);
    for (size_t i = 0; i < width; i++) changes.emplace_back(ram.read_data[i], ram.bits[row + i]);
    accesses += counting;
  }
  if (std::any_of(ram.write_enable.begin(), ram.write_enable.end(), [](uint32_t net) { return values[net]; })) {
    const size_t row = row_at(ram, ram.write_address);
    for (size_t i = 0; i < width; i++)
      if (values[ram.write_enable[i / lane]]) ram.bits[row + i] = values[ram.write_data[i]];
    accesses += counting;
  }
}

}  // namespace

// Every flip-flop and every bit of RAM starts at random.
extern "C" void gates_power_up(const char* path, int seed) {
  FILE* file = fopen(path, "rb");
  if (!file) abort();
  const List sizes = read_list(file);
  for (List* list : {&nets, &tables, &first_input, &input_nets, &truth, &first_user, &users, &inputs, &outputs,
                     &clock_port, &clocks, &gated_clocks})
    *list = read_list(file);
  std::mt19937 random(seed);
  logic_gates = sizes[0];
  rams.resize(sizes[1]);
  for (Ram& ram : rams) {
    for (List* list : {&ram.read_enable, &ram.read_address, &ram.read_data, &ram.write_enable, &ram.write_address,
                       &ram.write_data})
      *list = read_list(file);
    ram.bits.resize(ram.read_data.size() << ram.read_address.size());
    for (uint8_t& bit : ram.bits) bit = random() & 1;
  }
  fclose(file);
  values.resize(first_user.size() - 1);
  for (size_t net = 0; net < values.size(); net++) values[net] = net < 2 ? net : random() & 1;
  values[clock_port[0]] = 0;
  counts.resize(values.size() + rams.size());
  dirty.assign(nets.size() / 64 + 1, ~0ull);
}

extern "C" void gates_clock(const uint32_t* in, uint32_t* out, int counts_toggles) {
  counting = counts_toggles;
  for (size_t i = 0; i < inputs.size(); i++) set(inputs[i], in[i / 32] >> i % 32 & 1);
  settle();
  changes.clear();
  each_dirty(logic_gates, nets.size(), [](uint32_t gate) {
    if (!values[clocks[gate - logic_gates]]) changes.emplace_back(nets[gate], evaluate(gate));
  });
  for (uint32_t net : gated_clocks) counts[net] += 2 * counting * !values[net];
  for (size_t i = 0; i < rams.size(); i++) clock_ram(rams[i], counts[values.size() + i]);
  for (const auto& [net, value] : changes) set(net, value);
  settle();
  std::fill_n(out, (outputs.size() + 31) / 32, 0);
  for (size_t i = 0; i < outputs.size(); i++) out[i / 32] |= uint32_t{values[outputs[i]]} << i % 32;
}

extern "C" void gates_save(const char* path) {
  FILE* file = fopen(path, "wb");
  if (!file || fwrite(counts.data(), sizeof counts[0], counts.size(), file) != counts.size()) abort();
  fclose(file);
}
