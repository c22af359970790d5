// Merges a stream from each lane into one AXI4-Stream, by fairlane_dwrr, a *piece* at a time: a transfer, or a fragment
// of one. So a small transfer waits for one piece of each other lane, however long their transfers are.
//
// A lane announces each transfer's length first, which lets the next piece be chosen while the last one moves: pieces of
// two beats or more follow each other without a gap. All beats of a transfer but its last are full. A piece is charged one
// beat at least. What feeds the lanes is trusted, as a DMA engine is, to keep two rules:
//
// - Announce only what is buffered. Once a piece has begun, the bus waits for its beats.
// - Queue lengths ahead of their data. A lane without a length in the cycle after its last was taken counts as empty, and
//   loses the rest of its turn.
module fairlane_stream_arbiter #(
    parameter  int unsigned Lanes        = 8,
    // A power of two, from 2 up.
    parameter  int unsigned BeatBytes    = 64,
    parameter  int unsigned LengthBits   = 21,
    parameter  int unsigned QuantumBits  = 32,
    parameter  int unsigned FractionBits = 8,
    localparam int unsigned LaneBits     = $clog2(Lanes)
) (
    input logic clk_i,
    input logic rst_ni,

    // For each lane. A quantum is in bytes, with `FractionBits` of fraction. A fragment is in bytes, rounded down to whole
    // beats; with 0, transfers stay whole. Either counts as one beat at least.
    input logic [Lanes*QuantumBits-1:0] quanta_i,
    input logic [ Lanes*LengthBits-1:0] fragments_i,

    // In bytes, from 1 up. A length is taken when its transfer's last piece is chosen.
    input  logic [           Lanes-1:0] length_valid_i,
    output logic [           Lanes-1:0] length_ready_o,
    input  logic [Lanes*LengthBits-1:0] length_i,

    input  logic [            Lanes-1:0] s_tvalid_i,
    output logic [            Lanes-1:0] s_tready_o,
    input  logic [Lanes*8*BeatBytes-1:0] s_tdata_i,
    input  logic [  Lanes*BeatBytes-1:0] s_tkeep_i,
    input  logic [            Lanes-1:0] s_tlast_i,

    // `tid` is the lane. `tlast` ends a transfer, and `tuser` a piece.
    output logic                   m_tvalid_o,
    input  logic                   m_tready_i,
    output logic [8*BeatBytes-1:0] m_tdata_o,
    output logic [  BeatBytes-1:0] m_tkeep_o,
    output logic                   m_tlast_o,
    output logic [   LaneBits-1:0] m_tid_o,
    output logic                   m_tuser_o,

    // A piece has been chosen.
    output logic                  piece_valid_o,
    output logic [  LaneBits-1:0] piece_lane_o,
    output logic [LengthBits-1:0] piece_bytes_o
);

  localparam int unsigned ByteBits = $clog2(BeatBytes);
  localparam int unsigned BeatsBits = LengthBits - ByteBits;

  if (BeatBytes < 2 || BeatBytes != 1 << ByteBits) begin : g_bad_beat
    $error("BeatBytes must be a power of two, from 2 up");
  end
  if (Lanes < 2) begin : g_bad_lanes
    $error("Lanes must be 2 or more");
  end

  // The round: lanes with a length join it in turn, and one that has none after its last piece leaves.

  logic [Lanes-1:0] in_round_q;
  logic [LaneBits-1:0] lane, wake_lane, woken_q;
  logic wake_valid, wake_ready, has_ended_q, retires, grant_valid, grant_ready, is_taken;

  fairlane_next #(.Size(Lanes)) u_wake (
      .set_i  (length_valid_i & ~in_round_q),
      .after_i(woken_q),
      .found_o(wake_valid),
      .index_o(wake_lane)
  );

  assign retires = has_ended_q && !length_valid_i[lane];
  assign is_taken = grant_valid && grant_ready;

  // The next piece of the lane whose turn it is.

  logic [QuantumBits-1:0] stated_quantum, quantum;
  logic [BeatsBits-1:0] fragment, chosen;
  logic [Lanes*BeatsBits-1:0] unused_chosen;
  logic [LengthBits-1:0] stated_fragment, length, left, bytes;
  logic is_last;

  fairlane_select #(.Words(Lanes), .Bits(QuantumBits)) u_quantum (
      .words_i(quanta_i),
      .index_i(lane),
      .word_o (stated_quantum)
  );
  fairlane_select #(.Words(Lanes), .Bits(LengthBits)) u_fragment (
      .words_i(fragments_i),
      .index_i(lane),
      .word_o (stated_fragment)
  );
  fairlane_select #(.Words(Lanes), .Bits(LengthBits)) u_length (.words_i(length_i), .index_i(lane), .word_o(length));
  // The beats of its present transfer that are in earlier pieces.
  fairlane_table #(.Words(Lanes), .Bits(BeatsBits)) u_chosen (
      .clk_i,
      .rst_ni,
      .index_i(lane),
      .word_o (chosen),
      .write_i(is_taken),
      .word_i (is_last ? '0 : chosen + fragment),
      .words_o(unused_chosen)
  );

  assign quantum = stated_quantum >> FractionBits + ByteBits == '0 ? QuantumBits'(BeatBytes) << FractionBits : stated_quantum;
  assign fragment = stated_fragment[ByteBits+:BeatsBits]
      | BeatsBits'(stated_fragment[ByteBits+:BeatsBits] == '0 && stated_fragment != '0);
  assign left = {length[LengthBits-1:ByteBits] - chosen, length[ByteBits-1:0]};
  assign is_last = fragment == '0 || left <= {fragment, ByteBits'(0)};
  assign bytes = is_last ? left : {fragment, ByteBits'(0)};
  assign length_ready_o = Lanes'(is_taken && is_last) << lane;

  fairlane_dwrr #(.Lanes(Lanes), .BytesBits(LengthBits), .QuantumBits(QuantumBits), .FractionBits(FractionBits)) u_dwrr (
      .clk_i,
      .rst_ni,
      .wake_valid_i  (wake_valid),
      .wake_ready_o  (wake_ready),
      .wake_lane_i   (wake_lane),
      .retire_i      (retires),
      .lane_o        (lane),
      .lane_quantum_i(quantum),
      .lane_bytes_i  (bytes[LengthBits-1:ByteBits] == '0 ? LengthBits'(BeatBytes) : bytes),
      .want_i        (1'b1),
      .grant_valid_o (grant_valid),
      .grant_ready_i (grant_ready)
  );

  // The piece that moves. `piece_bytes_o` counts down what is left of it.

  logic is_moving_q;

  fairlane_select #(.Words(Lanes), .Bits(8 * BeatBytes)) u_data (.words_i(s_tdata_i), .index_i(m_tid_o), .word_o(m_tdata_o));
  fairlane_select #(.Words(Lanes), .Bits(BeatBytes)) u_keep (.words_i(s_tkeep_i), .index_i(m_tid_o), .word_o(m_tkeep_o));

  assign m_tid_o = piece_lane_o;
  assign m_tvalid_o = is_moving_q && s_tvalid_i[m_tid_o];
  assign m_tlast_o = s_tlast_i[m_tid_o];
  assign m_tuser_o = piece_bytes_o <= LengthBits'(BeatBytes);
  assign s_tready_o = Lanes'(is_moving_q && m_tready_i) << m_tid_o;
  assign grant_ready = !is_moving_q || m_tvalid_o && m_tready_i && m_tuser_o;

  always_ff @(posedge clk_i) begin
    in_round_q <= in_round_q & ~(Lanes'(retires) << lane) | Lanes'(wake_valid && wake_ready) << wake_lane;
    if (wake_valid && wake_ready) woken_q <= wake_lane;
    {piece_valid_o, has_ended_q} <= {is_taken, is_taken && is_last};
    if (grant_ready) {is_moving_q, piece_lane_o, piece_bytes_o} <= {grant_valid, lane, bytes};
    else if (m_tvalid_o && m_tready_i) piece_bytes_o <= piece_bytes_o - LengthBits'(BeatBytes);
    if (!rst_ni) {in_round_q, woken_q, piece_valid_o, has_ended_q, is_moving_q} <= '0;
  end

endmodule
