// A 16-bit SDRAM that ends the simulation at the first breach of its data sheet. Times are in nanoseconds.
//
// It knows bursts of one, without auto precharge or power-down, and refuses the rest. The data sheet only asks
// that each row is refreshed within REFRESH_MS; so that a short run can fail too, refreshes may here never fall
// more than eight behind that pace.
module tb_sdram #(
    parameter real PERIOD = 20,
    parameter ROWS = 8192, COLUMNS = 512,
    parameter real T_RCD = 21, T_RP = 21, T_RAS = 45, T_RC = 68, T_RFC = 70, T_RRD = 15, T_WR = 20, REFRESH_MS = 64
) (
    input clk, cke, cs_n, ras_n, cas_n, we_n,
    input [1:0] ba,
    input [$clog2(ROWS)-1:0] a,
    input [1:0] dqm,
    inout [15:0] dq
);
  localparam real POWER_UP = 100_000, T_RAS_MAX = 120_000, LONG_AGO = -1e9, INTERVAL = REFRESH_MS * 1e6 / ROWS;
  localparam [2:0] SET_MODE = 0, REFRESH = 1, PRECHARGE = 2, ACTIVATE = 3, WRITE = 4, READ = 5, NOP = 7;

  reg [15:0] cells[0:4*ROWS*COLUMNS-1];
  reg [3:0] is_open = 0;
  reg [$clog2(ROWS)-1:0] row[0:3];
  real now = 0, activated[0:3], precharged[0:3], written[0:3];
  real any_activated = LONG_AGO, refreshed = LONG_AGO, mode_set = LONG_AGO, refresh_due = 0;
  reg cleared = 0, started = 0;
  integer first_refreshes = 0, latency = 0, bank, place;

  // Entry k is on the bus k cycles from now.
  reg [15:0] read_data[0:2];
  reg [2:0] reading = 0;
  reg [1:0] last_mask = 3, mask = 3;
  reg was_reading = 0;
  assign dq[7:0] = reading[0] && !mask[0] ? read_data[0][7:0] : 8'hzz;
  assign dq[15:8] = reading[0] && !mask[1] ? read_data[0][15:8] : 8'hzz;

  wire [2:0] command = cs_n ? NOP : {ras_n, cas_n, we_n};

  initial
    for (bank = 0; bank < 4; bank = bank + 1) begin
      activated[bank] = LONG_AGO;
      precharged[bank] = LONG_AGO;
      written[bank] = LONG_AGO;
    end

  task require(input holds, input string rule);
    if (!holds) begin
      $fdisplay(32'h8000_0002, "SDRAM rule broken at %0.0f ns: %s", now, rule);
      $finish;
    end
  endtask

  function since(input real event_time, input real least);
    since = now - event_time >= least - 1e-6;
  endfunction

  // Cells are kept relative to this, so that they power up holding junk.
  function [15:0] junk(input [31:0] at);
    junk = (at * 32'h9e37_79b1) >> 13;
  endfunction

  // +memory=FILE fills the chip as the controller would: by column, then bank, then row.
  initial begin : preload
    string name;
    integer file, at, low;
    if ($value$plusargs("memory=%s", name)) begin
      file = $fopen(name, "rb");
      low = $fgetc(file);
      for (at = 0; low >= 0; at = at + 1) begin
        place = (at / COLUMNS % 4 * ROWS + at / COLUMNS / 4) * COLUMNS + at % COLUMNS;
        cells[place] = ($fgetc(file) << 8 | low) ^ junk(place);
        low = $fgetc(file);
      end
    end
  end

  always @(posedge clk) begin
    now = now + PERIOD;
    {mask, last_mask} <= {last_mask, dqm};
    {reading, was_reading} <= {1'b0, reading};
    read_data[0] <= read_data[1];
    read_data[1] <= read_data[2];

    if (started && now > refresh_due + 8 * INTERVAL) require(0, "tREF: refreshes have fallen behind");
    for (bank = 0; bank < 4; bank = bank + 1)
      if (is_open[bank] && since(activated[bank], T_RAS_MAX)) require(0, "tRAS: a row stayed open too long");

    if (command != NOP) begin
      require(cke, "CKE is low");
      require(now > POWER_UP, "a command came within 100 us of power-up");
      require(cleared || command == PRECHARGE && a[10], "the first command must precharge all banks");
      require(since(refreshed, T_RFC), "tRFC: a command came during a refresh");
      require(since(mode_set, 2 * PERIOD), "tMRD: a command came too soon after the mode was set");
      place = (ba * ROWS + row[ba]) * COLUMNS + a % COLUMNS;
      case (command)
        PRECHARGE: begin
          for (bank = 0; bank < 4; bank = bank + 1)
            if (a[10] || ba == bank) begin
              require(since(activated[bank], T_RAS), "tRAS: a row was closed too soon");
              require(since(written[bank], T_WR), "tWR: a row was closed too soon after a write");
              require(since(written[bank], 2 * PERIOD), "tWR: a row was closed within two clocks of a write");
              is_open[bank] = 0;
              precharged[bank] = now;
            end
          cleared = 1;
        end
        REFRESH, SET_MODE: begin
          require(is_open == 0, "a refresh or a mode came while a row was open");
          for (bank = 0; bank < 4; bank = bank + 1)
            require(since(precharged[bank], T_RP), "tRP: a refresh or a mode came too soon after a precharge");
          if (command == REFRESH) begin
            refreshed = now;
            first_refreshes = first_refreshes + (first_refreshes < 2);
            refresh_due = refresh_due + INTERVAL > now ? now : refresh_due + INTERVAL;
          end else begin
            require(first_refreshes == 2, "the mode was set before two refreshes");
            require(ba == 0 && (a == 'h20 || a == 'h30), "the mode is not bursts of one with latency 2 or 3");
            require(PERIOD >= (a == 'h20 ? 10 : 7.5), "tCK: the clock is too fast for this latency");
            if (!started) refresh_due = now;
            {latency, started} = {32'(a[6:4]), 1'b1};
            mode_set = now;
          end
        end
        ACTIVATE: begin
          require(started, "a row was opened before the mode was set");
          require(!is_open[ba], "a row was opened in a bank that had one open");
          require(since(precharged[ba], T_RP), "tRP: a row was opened too soon after a precharge");
          require(since(activated[ba], T_RC), "tRC: a bank opened two rows too close together");
          require(since(any_activated, T_RRD), "tRRD: two banks opened rows too close together");
          is_open[ba] = 1;
          row[ba] = a;
          activated[ba] = now;
          any_activated = now;
        end
        READ, WRITE: begin
          require(is_open[ba], "an access came to a bank with no open row");
          require(since(activated[ba], T_RCD), "tRCD: an access came too soon after its row was opened");
          require(!a[10], "auto precharge is not modelled");
          if (command == READ) begin
            reading[latency-1] <= 1;
            read_data[latency-1] <= cells[place] ^ junk(place);
          end else begin
            require(!reading && !was_reading, "tHZ: a write came before read data had left the bus");
            if (!dqm[0]) cells[place][7:0] = dq ^ junk(place);
            if (!dqm[1]) cells[place][15:8] = (dq ^ junk(place)) >> 8;
            written[ba] = now;
          end
        end
        default: require(0, "burst termination is not modelled");
      endcase
    end
  end
endmodule
