// The runner finds this line in the log and raises it as an error.
`define VIOLATION(text) begin $display("VIOLATION in cycle %0d: %0s", now, text); $finish; end

`ifdef VERILATOR
`define UNKNOWN(bits) 1'b0
`else
`define UNKNOWN(bits) (^(bits) === 1'bx)
`endif
