// The ECP5's pads, their registers and its PLL, as far as a simulation by cycles can show them.
module IB (input I, output O);
  assign O = I;
endmodule

module OBZ (input I, T, output O);
  assign O = T ? 1'bz : I;
endmodule

module BB (input I, T, output O, inout B);
  assign B = T ? 1'bz : I;
  assign O = B;
endmodule

module OFS1P3DX (input CD, D, SP, SCLK, output reg Q = 0);
  always @(posedge SCLK) Q <= !CD && (SP ? D : Q);
endmodule

module OFS1P3BX (input PD, D, SP, SCLK, output reg Q = 1);
  always @(posedge SCLK) Q <= PD || (SP ? D : Q);
endmodule

// Only for constant inputs, which is how a clock is sent out.
module ODDRX1F (input SCLK, RST, D0, D1, output Q);
  assign Q = !RST && (SCLK ? D0 : D1);
endmodule

// The testbench makes the clock, and this checks that the dividers would make the same.
module EHXPLLL (
    input CLKI, CLKFB, RST, STDBY, PHASESEL0, PHASESEL1, PHASEDIR, PHASESTEP, PHASELOADREG, PLLWAKESYNC,
    input ENCLKOP, ENCLKOS,
    output CLKOP, CLKOS, LOCK
);
  parameter CLKI_DIV = 1, CLKFB_DIV = 1, FEEDBK_PATH = "";
  parameter CLKOP_DIV = 8, CLKOP_CPHASE = 0, CLKOP_ENABLE = "", CLKOS_DIV = 8, CLKOS_CPHASE = 0, CLKOS_ENABLE = "";
  real detector, oscillator, mhz;
  reg [6:0] settling = 0;

  assign CLKOP = 0;  // It is only the feedback.
  assign CLKOS = tb_board.clk;
  assign LOCK = settling[6];
  always @(posedge CLKOS) settling <= RST || STDBY ? 0 : settling + !LOCK;

  initial begin
    detector = tb_board.CRYSTAL_MHZ / CLKI_DIV;
    oscillator = detector * CLKFB_DIV * CLKOP_DIV;
    mhz = oscillator / CLKOS_DIV;
    if (mhz > 1.001 * tb_board.CLOCK_MHZ || mhz < 0.999 * tb_board.CLOCK_MHZ
        || oscillator < 399.999 || oscillator > 800.001 || detector < 10 || detector > 400) begin
      $fdisplay(32'h8000_0002, "the PLL would not lock at %0.3f MHz", tb_board.CLOCK_MHZ);
      $finish;
    end
  end
endmodule

module FD1S3AX (input CK, D, output reg Q = 0);
  always @(posedge CK) Q <= D;
endmodule
