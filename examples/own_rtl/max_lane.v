// A lane for `vmax` on int8. The result appears one cycle after its operands.
module max_lane (
    input clk,
    input signed [7:0] a,
    input signed [7:0] b,
    output reg signed [7:0] d
);
  always @(posedge clk) d <= a > b ? a : b;
endmodule
