// The ECP5's pads, multipliers and block RAMs, in the modes that Yosys uses them in.
`define EACH_OF_9(n) n``8, n``7, n``6, n``5, n``4, n``3, n``2, n``1, n``0
`define EACH_OF_14(n) n``13, n``12, n``11, n``10, n``9, `EACH_OF_9(n)
`define EACH_OF_18(n) n``17, n``16, n``15, n``14, `EACH_OF_14(n)
`define EACH_OF_27(n) n``26, n``25, n``24, n``23, n``22, n``21, n``20, n``19, n``18, `EACH_OF_18(n)
`define EACH_OF_36(n) n``35, n``34, n``33, n``32, n``31, n``30, n``29, n``28, n``27, `EACH_OF_27(n)

module TRELLIS_IO #(parameter DIR = "INPUT") (inout B, input I, T, output O);
  if (DIR == "OUTPUT") assign B = I;
  if (DIR == "BIDIR") assign B = T ? 1'bz : I;
  assign O = B;
endmodule

module MULT18X18D (
    input `EACH_OF_18(A), `EACH_OF_18(B), `EACH_OF_18(C), SIGNEDA, SIGNEDB, SOURCEA, SOURCEB,
    output `EACH_OF_36(P)
);
  wire signed [18:0] a = {SIGNEDA & A17, `EACH_OF_18(A)}, b = {SIGNEDB & B17, `EACH_OF_18(B)};
  wire signed [35:0] product = a * b;
  assign {`EACH_OF_36(P)} = product;
endmodule

// Port A writes and port B reads. A width of 36 borrows the other port's data pins.
module DP16KD (
    input `EACH_OF_18(DIA), `EACH_OF_14(ADA), CEA, OCEA, CLKA, WEA, RSTA, CSA2, CSA1, CSA0,
    input `EACH_OF_18(DIB), `EACH_OF_14(ADB), CEB, OCEB, CLKB, WEB, RSTB, CSB2, CSB1, CSB0,
    output `EACH_OF_18(DOA), `EACH_OF_18(DOB)
);
  parameter DATA_WIDTH_A = 18, DATA_WIDTH_B = 18;
  localparam WIDTH = DATA_WIDTH_A, UNUSED = WIDTH == 9 ? 3 : WIDTH == 18 ? 4 : WIDTH == 36 ? 5 : WIDTH / 2;

  reg [WIDTH-1:0] rows[0:(16384>>UNUSED)-1];
  reg [35:0] out;
  wire [13:0] write_at = {`EACH_OF_14(ADA)}, read_at = {`EACH_OF_14(ADB)};
  wire [35:0] in = {`EACH_OF_18(DIB), `EACH_OF_18(DIA)};
  wire [35:0] mask = WIDTH < 18 ? -1 : {{9{ADA3}}, {9{ADA2}}, {9{ADA1}}, {9{ADA0}}};
  wire writes = CEA && WEA && mask[WIDTH-1:0] != 0;
  assign {`EACH_OF_18(DOB), `EACH_OF_18(DOA)} = WIDTH == 36 ? out : out << 18;

  always @(posedge CLKA) if (writes) rows[write_at>>UNUSED] <= in & mask | rows[write_at>>UNUSED] & ~mask;
  // Reading the row that is being written gives junk.
  always @(posedge CLKB)
    if (CEB) out <= rows[read_at>>UNUSED] ^ {WIDTH{writes && write_at >> UNUSED == read_at >> UNUSED}};
  always @(posedge CLKB) if (WEB || RSTB || DATA_WIDTH_A != DATA_WIDTH_B) $fatal(1, "this mode is not modelled");
endmodule
