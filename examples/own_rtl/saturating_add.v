// A lane of our own for `vadd` on int8. The sum appears one cycle after its operands.
module saturating_add (
    input clk,
    input signed [7:0] a,
    input signed [7:0] b,
    output reg signed [7:0] d
);
  wire signed [8:0] sum = a + b;

  always @(posedge clk) d <= sum > 127 ? 127 : sum < -128 ? -128 : sum;
endmodule
