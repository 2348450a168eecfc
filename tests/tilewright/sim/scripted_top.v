// Stands in for the accelerator to test the testbench: one read burst, one write burst, then the interrupt.
// Counters 1 to 4 report what it saw. The test defines the macros.
module tilewright_top (
    input clk, rst, output reg irq = 0,
    output [3:0] m_axi_awid, output [31:0] m_axi_awaddr, output [7:0] m_axi_awlen, output [2:0] m_axi_awsize,
    output [1:0] m_axi_awburst, output reg m_axi_awvalid = 0, input m_axi_awready,
    output [31:0] m_axi_wdata, output [3:0] m_axi_wstrb, output m_axi_wlast, output reg m_axi_wvalid = 0,
    input m_axi_wready,
    input [3:0] m_axi_bid, input [1:0] m_axi_bresp, input m_axi_bvalid, output m_axi_bready,
    output [3:0] m_axi_arid, output [31:0] m_axi_araddr, output [7:0] m_axi_arlen, output [2:0] m_axi_arsize,
    output [1:0] m_axi_arburst, output reg m_axi_arvalid = 0, input m_axi_arready,
    input [3:0] m_axi_rid, input [31:0] m_axi_rdata, input [1:0] m_axi_rresp, input m_axi_rlast, m_axi_rvalid,
    output m_axi_rready,
    input [11:0] s_axil_awaddr, s_axil_araddr, input [31:0] s_axil_wdata, input [3:0] s_axil_wstrb,
    input s_axil_awvalid, s_axil_wvalid, s_axil_bready, s_axil_arvalid, s_axil_rready,
    output s_axil_awready, s_axil_wready, s_axil_arready, output [1:0] s_axil_bresp, s_axil_rresp,
    output reg s_axil_bvalid = 0, s_axil_rvalid = 0, output reg [31:0] s_axil_rdata,
    output trace_load_retire, trace_store_retire, trace_matrix_retire, trace_vector_retire,
    output trace_load_write, trace_matrix_write, trace_vector_write,
    output [31:0] trace_load_pc, trace_store_pc, trace_matrix_pc, trace_vector_pc,
    output [31:0] trace_load_address, trace_matrix_address, trace_vector_address,
    output [3:0] trace_load_mask, trace_matrix_mask, trace_vector_mask,
    output [31:0] trace_load_data, trace_matrix_data, trace_vector_data
);
  reg running = 0;
  reg [31:0] cycles = 0, asked = 0, first_read = 0, last_read = 0, answered = 0, responses = 0;
  reg [31:0] requests = 0, read_beats = 0, beat = 0;

  assign {m_axi_arid, m_axi_awid, m_axi_arsize, m_axi_awsize} = {4'd1, 4'd2, 3'd2, 3'd2};
  assign {m_axi_arburst, m_axi_awburst, m_axi_rready, m_axi_bready} = {2'd`BURST, 2'd1, 2'b11};
  assign m_axi_araddr = `READ_AT, m_axi_arlen = `READ_BEATS - 1;
  assign m_axi_awaddr = `WRITE_AT, m_axi_awlen = `WRITE_BEATS - 1;
  assign m_axi_wdata = `WDATA, m_axi_wstrb = `WSTRB, m_axi_wlast = `WLAST;
  assign {s_axil_awready, s_axil_wready, s_axil_arready, s_axil_bresp, s_axil_rresp} = 7'b1110000;

  assign trace_load_write = m_axi_rvalid, trace_load_address = `SRAM_AT + 4 * read_beats;
  assign trace_load_data = m_axi_rdata, trace_load_mask = 4'hf;
  assign trace_load_retire = m_axi_rvalid && m_axi_rlast, trace_load_pc = 7;
  assign trace_store_retire = m_axi_bvalid, trace_store_pc = 9;
  assign {trace_matrix_retire, trace_vector_retire, trace_matrix_write, trace_vector_write} = 0;

  always @(posedge clk) if (!rst) begin
    s_axil_bvalid <= s_axil_awvalid;
    s_axil_rvalid <= s_axil_arvalid;
    case (s_axil_araddr)
      12'h000: s_axil_rdata <= `IDENTITY;
      12'h200: s_axil_rdata <= cycles;
      12'h204: s_axil_rdata <= first_read - asked;
      12'h208: s_axil_rdata <= last_read - first_read;
      12'h20c: s_axil_rdata <= answered - asked;
      12'h210: s_axil_rdata <= responses;
      default: s_axil_rdata <= 0;
    endcase
    if (s_axil_awvalid && s_axil_awaddr == 4) {running, m_axi_arvalid, m_axi_awvalid, m_axi_wvalid} <= 4'hf;
    if (running) cycles <= cycles + 1;
    if (m_axi_arvalid && m_axi_arready) begin
      if (requests == 0) asked <= cycles;
      requests <= requests + 1;
      m_axi_arvalid <= requests + 1 < `READS;
    end
    if (m_axi_awvalid && m_axi_awready) m_axi_awvalid <= 0;
    if (m_axi_wvalid && m_axi_wready) {m_axi_wvalid, beat} <= {!m_axi_wlast, beat + 32'd1};
    if (m_axi_rvalid) begin
      if (read_beats == 0) first_read <= cycles;
      {last_read, read_beats, responses[1:0]} <= {cycles, read_beats + 32'd1, m_axi_rresp};
    end
    if (m_axi_bvalid) {answered, responses[5:4]} <= {cycles, m_axi_bresp};
    if (running && answered != 0 && read_beats == `READS * `READ_BEATS && `FINISHES) {running, irq} <= 2'b01;
  end
endmodule
