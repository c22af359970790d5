// The stream arbiter, under any transfers and stalls. Its output is a stable AXI4-Stream that has each lane's beats, once
// each; a transfer's end is a piece's; and while a lane has a transfer, others get at most `MostPassed` pieces, and the
// bus is without a piece for `MostIdle` cycles at most.
module fairlane_prove_stream #(
    parameter  int unsigned Lanes      = 2,
    parameter  int unsigned MostPassed = 3,
    parameter  int unsigned MostIdle   = 4,
    localparam int unsigned LaneBits   = $clog2(Lanes)
) (
    input logic                clk_i,
    input logic [   Lanes-1:0] begins_i,
    input logic [         2:0] bytes_i,
    input logic [   Lanes-1:0] s_tvalid_i,
    input logic [Lanes*16-1:0] s_tdata_i,
    input logic                m_tready_i
);

  logic rst_ni, m_tvalid_o, m_tlast_o, m_tuser_o, piece_valid_o;
  logic [Lanes-1:0] length_valid_i, length_ready_o, s_tready_o, s_tlast_i;
  logic [Lanes*3-1:0] length_i;
  logic [15:0] m_tdata_o;
  logic [1:0] unused_keep;
  logic [2:0] unused_bytes;
  logic [LaneBits-1:0] m_tid_o, piece_lane_o;

  fairlane_reset u_reset (.clk_i, .rst_no(rst_ni));
  // Lane 0 has whole transfers of up to 7 bytes and a quantum of 4. The others have fragments and quanta of 2.
  fairlane_stream_arbiter #(.Lanes(Lanes), .BeatBytes(2), .LengthBits(3), .QuantumBits(3), .FractionBits(0)) u_arbiter (
      .*,
      .quanta_i     ({{Lanes - 1{3'd2}}, 3'd4}),
      .fragments_i  ({{Lanes - 1{3'd2}}, 3'd0}),
      .s_tkeep_i    ({Lanes{2'b11}}),
      .m_tkeep_o    (unused_keep),
      .piece_bytes_o(unused_bytes)
  );
  fairlane_stable #(.Bits(LaneBits + 3)) u_output (
      .*,
      .valid_i(m_tvalid_o),
      .ready_i(m_tready_i),
      .data_i ({m_tid_o, m_tdata_o[0], m_tlast_o, m_tuser_o})
  );

  logic [3:0] idle_q;
  always_ff @(posedge clk_i) idle_q <= rst_ni && |length_valid_i && m_tready_i && s_tready_o == '0 ? idle_q + 1'b1 : '0;
  always_comb if (rst_ni) assert (32'(idle_q) <= MostIdle);

  for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
    logic [2:0] length_q, left_q;
    logic [$clog2(MostPassed+2)-1:0] passed_q;
    logic is_announced_q, moves, is_out;

    assign {length_valid_i[lane], length_i[lane*3+:3], s_tlast_i[lane]} = {is_announced_q, length_q, left_q <= 3'd2};
    assign moves = s_tvalid_i[lane] && s_tready_o[lane];
    assign is_out = m_tvalid_o && m_tid_o == LaneBits'(lane);

    fairlane_stable #(.IsAssumed(1'b1)) u_input (
        .*,
        .valid_i(s_tvalid_i[lane]),
        .ready_i(s_tready_o[lane]),
        .data_i (s_tdata_i[lane*16])
    );

    always_ff @(posedge clk_i) begin
      if (length_ready_o[lane]) is_announced_q <= 1'b0;
      if (moves) left_q <= s_tlast_i[lane] ? '0 : left_q - 3'd2;
      if (begins_i[lane] && left_q == '0 && bytes_i != '0) {is_announced_q, length_q, left_q} <= {1'b1, bytes_i, bytes_i};
      if (piece_valid_o) passed_q <= piece_lane_o == LaneBits'(lane) ? '0 : passed_q + 1'b1;
      if (!is_announced_q) passed_q <= '0;
      if (!rst_ni) {is_announced_q, left_q, passed_q} <= '0;
    end

    always_comb begin
      assume (!s_tvalid_i[lane] || left_q != '0);
      if (rst_ni) begin
        assert (moves == (is_out && m_tready_i));
        assert (!is_out || m_tdata_o == s_tdata_i[lane*16+:16] && m_tlast_o == s_tlast_i[lane]);
        assert (!is_out || m_tuser_o == (lane != 0 || m_tlast_o));
        assert (!length_ready_o[lane] || is_announced_q);
        assert (32'(passed_q) <= MostPassed);
      end
    end
  end

endmodule
