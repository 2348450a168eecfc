// The slices' own multiplexers make 4 to 1 from two LUTs and 8 to 1 from four. ABC needs half as many again.
module \$_MUX4_ (input A, B, C, D, S, T, output Y);
  localparam C_SELECTS_B_OVER_A = 16'hcaca;
  wire low, high;
  LUT4 #(.INIT(C_SELECTS_B_OVER_A)) low_pair (.A(A), .B(B), .C(S), .D(1'b0), .Z(low));
  LUT4 #(.INIT(C_SELECTS_B_OVER_A)) high_pair (.A(C), .B(D), .C(S), .D(1'b0), .Z(high));
  PFUMX pairs (.BLUT(low), .ALUT(high), .C0(T), .Z(Y));
endmodule

module \$_MUX8_ (input A, B, C, D, E, F, G, H, S, T, U, output Y);
  wire low, high;
  \$_MUX4_ low_half (.A(A), .B(B), .C(C), .D(D), .S(S), .T(T), .Y(low));
  \$_MUX4_ high_half (.A(E), .B(F), .C(G), .D(H), .S(S), .T(T), .Y(high));
  L6MUX21 halves (.D0(low), .D1(high), .SD(U), .Z(Y));
endmodule
