// Yosys builds most orderings from a carry chain and a test for equality. The chain alone is enough,
// and a narrow comparison, or one with a constant, is smaller without it.
(* techmap_celltype = "$lt $le $gt $ge" *)
module ordering (A, B, Y);
  parameter A_SIGNED = 0, B_SIGNED = 0, A_WIDTH = 1, B_WIDTH = 1, Y_WIDTH = 1;
  parameter _TECHMAP_CELLTYPE_ = "";
  parameter [A_WIDTH-1:0] _TECHMAP_CONSTMSK_A_ = 0;
  parameter [B_WIDTH-1:0] _TECHMAP_CONSTMSK_B_ = 0;
  (* force_downto *) input [A_WIDTH-1:0] A;
  (* force_downto *) input [B_WIDTH-1:0] B;
  (* force_downto *) output [Y_WIDTH-1:0] Y;
  wire _TECHMAP_FAIL_ = A_WIDTH == 0 || B_WIDTH == 0;

  localparam WIDTH = (A_WIDTH > B_WIDTH ? A_WIDTH : B_WIDTH) + 1;
  localparam SWAPS = _TECHMAP_CELLTYPE_ == "$gt" || _TECHMAP_CELLTYPE_ == "$le";
  localparam NEGATES = _TECHMAP_CELLTYPE_ == "$ge" || _TECHMAP_CELLTYPE_ == "$le";

  wire [WIDTH-1:0] a = {{WIDTH{A_SIGNED && A[A_WIDTH-1]}}, A};
  wire [WIDTH-1:0] b = {{WIDTH{B_SIGNED && B[B_WIDTH-1]}}, B};
  wire [WIDTH-1:0] x = SWAPS ? b : a, y = SWAPS ? a : b;
  wire less;

  genvar i;
  generate
    if (WIDTH <= 7 || &_TECHMAP_CONSTMSK_A_ || &_TECHMAP_CONSTMSK_B_) begin
      wire [WIDTH-1:0] borrow;
      assign borrow[0] = 0;
      for (i = 1; i < WIDTH; i = i + 1)
        assign borrow[i] = ~x[i-1] & y[i-1] | (~x[i-1] | y[i-1]) & borrow[i-1];
      assign less = x[WIDTH-1] ^ y[WIDTH-1] ^ borrow[WIDTH-1];
    end else begin
      wire [WIDTH-1:0] difference = x - y;
      assign less = difference[WIDTH-1];
    end
  endgenerate
  assign Y = NEGATES ? !less : less;
endmodule
