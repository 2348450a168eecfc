// Logs one unit's writes and retirements as records of little-endian words, which `trace.py` reads.
// A simulator passes over a write that fails, so each flush also logs how many records there should be.
module tb_trace #(parameter BYTES = 4, parameter UNIT = "") (
    input clk, rst, flush,
    input [31:0] now,
    input retire,
    input [31:0] pc,
    input write,
    input [31:0] address,
    input [BYTES-1:0] mask,
    input [8*BYTES-1:0] data
);
  localparam MASK_BITS = (BYTES + 31) / 32 * 32, DATA_BITS = (BYTES + 3) / 4 * 32;

  integer writes, retirements, counts, i;
  reg [31:0] written = 0, retired = 0;
  wire [MASK_BITS-1:0] mask_words = mask;
  wire [DATA_BITS-1:0] data_words = data;

  initial begin
    writes = $fopen({UNIT, ".writes"}, "wb");
    retirements = $fopen({UNIT, ".retirements"}, "wb");
    counts = $fopen({UNIT, ".counts"}, "wb");
  end

  always @(posedge clk) if (!rst) begin
    if (`UNKNOWN({write, retire})) `VIOLATION({"the ", UNIT, " unit's write or retire strobe is X"})
    if (write) begin
      if (`UNKNOWN({address, mask})) `VIOLATION({"the ", UNIT, " unit wrote with an X in its address or mask"})
      if (`UNKNOWN(data))
        for (i = 0; i < BYTES; i = i + 1)
          if (mask[i] && `UNKNOWN(data[8*i+:8])) `VIOLATION({"the ", UNIT, " unit wrote a byte that is X"})
      $fwrite(writes, "%u%u%u%u", now, address, mask_words, data_words);
      written = written + 1;
    end
    if (retire) begin
      if (`UNKNOWN(pc)) `VIOLATION({"the ", UNIT, " unit retired an instruction whose pc is X"})
      $fwrite(retirements, "%u%u", now, pc);
      retired = retired + 1;
    end
    if (flush) begin
      $fflush(writes);
      $fflush(retirements);
      $fwrite(counts, "%u%u", written, retired);
      $fflush(counts);
    end
  end
endmodule
