// Deficit-weighted round robin: lanes that wait take turns in the order in which they woke. A turn adds the lane's
// quantum to its deficit, and lasts while that covers its next piece. So lanes get bytes in proportion to their quanta.
//
// A decision begins with `want_i`, and looks at one lane a cycle; the grant is offered in the cycle in which the deficit
// suffices. With quanta of a piece or more, that is the first or the second. No wake is accepted in the cycles between.
module fairlane_dwrr #(
    parameter  int unsigned Lanes        = 8,
    parameter  int unsigned BytesBits    = 21,
    // A quantum counts bytes with so many bits of fraction.
    parameter  int unsigned QuantumBits  = 32,
    parameter  int unsigned FractionBits = 8,
    localparam int unsigned LaneBits     = $clog2(Lanes)
) (
    input logic clk_i,
    input logic rst_ni,

    // Of a lane that is not in the round.
    input  logic                wake_valid_i,
    output logic                wake_ready_o,
    input  logic [LaneBits-1:0] wake_lane_i,

    // The lane that had the last grant has nothing more. Say so before the next decision. It is always ready.
    input logic retire_i,

    // Whose turn it is. Its quantum, which is never 0, and the size of its next piece are looked up for it.
    output logic [   LaneBits-1:0] lane_o,
    input  logic [QuantumBits-1:0] lane_quantum_i,
    input  logic [  BytesBits-1:0] lane_bytes_i,

    input  logic want_i,
    output logic grant_valid_o,
    input  logic grant_ready_i
);

  localparam int unsigned CostBits = BytesBits + FractionBits;
  localparam int unsigned DeficitBits = (QuantumBits > CostBits ? QuantumBits : CostBits) + 1;

  // The round is a linked list.
  logic [LaneBits-1:0] successors_q[Lanes];
  logic [LaneBits-1:0] back_q;
  logic has_lane_q, is_credited_q, is_deciding_q;
  logic [Lanes*DeficitBits-1:0] unused_deficits;
  logic [DeficitBits-1:0] deficit, credit, left;
  logic is_short, looks, passes, is_taken, wakes;

  assign credit = deficit + (is_credited_q ? '0 : DeficitBits'(lane_quantum_i));
  assign {is_short, left} = {1'b0, credit} - ((DeficitBits + 1)'(lane_bytes_i) << FractionBits);

  assign looks = has_lane_q && !retire_i && (want_i || is_deciding_q);
  assign grant_valid_o = looks && !is_short;
  assign passes = looks && is_short;
  assign is_taken = grant_valid_o && grant_ready_i;
  assign wake_ready_o = !retire_i && !passes;
  assign wakes = wake_valid_i && wake_ready_o;

  fairlane_table #(.Words(Lanes), .Bits(DeficitBits)) u_deficits (
      .clk_i,
      .rst_ni,
      .index_i(lane_o),
      .word_o (deficit),
      .write_i(looks || retire_i),
      .word_i (retire_i ? '0 : is_taken ? left : credit),
      .words_o(unused_deficits)
  );

  always_ff @(posedge clk_i) begin
    if (looks || retire_i) is_credited_q <= grant_valid_o;
    is_deciding_q <= looks && !is_taken;

    if (passes || retire_i) begin
      if (lane_o != back_q) lane_o <= successors_q[lane_o];
      else if (retire_i) has_lane_q <= 1'b0;
    end
    if (passes || wakes) begin
      if (has_lane_q) successors_q[back_q] <= passes ? lane_o : wake_lane_i;
      else {has_lane_q, lane_o} <= {1'b1, wake_lane_i};
      back_q <= passes ? lane_o : wake_lane_i;
    end

    if (!rst_ni) {has_lane_q, is_credited_q, is_deciding_q, lane_o} <= '0;
  end

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni && retire_i) assert (has_lane_q && is_credited_q && !is_deciding_q);
  end
`endif

endmodule
