// What `wlbvt` and `fair` share: grants the waiting queue with the lowest key, and puts events and grants in one order.
//
// The policy applies one *step* a cycle to its keys: an event, in the cycle after it was accepted; or a grant, in the
// cycle in which it is taken. A decision takes three cycles, and the next begins after it, since it needs this one's step:
//
//   1. The lowest key in each group of queues. This sees the events that were accepted two cycles ago or earlier.
//   2. The lowest of those. No event is accepted.
//   3. The grant is offered. No event is accepted until it is taken, so `grant_ready_i` must not wait for one.
module fairlane_ranking #(
    parameter  int unsigned Queues    = 8,
    parameter  int unsigned KeyBits   = 8,
    localparam int unsigned QueueBits = $clog2(Queues)
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic                                 event_valid_i,
    output logic                                 event_ready_o,
    input  fairlane_pkg::event_e                 event_kind_i,
    input  logic                 [QueueBits-1:0] event_queue_i,

    input  logic want_i,
    output logic grant_valid_o,
    input  logic grant_ready_i,
    input  logic grant_last_i,

    input  logic                 [Queues*KeyBits-1:0] keys_i,
    output logic                 [        Queues-1:0] waiting_o,
    output logic                                      step_valid_o,
    output fairlane_pkg::event_e                      step_kind_o,
    // Also the queue of a grant that is offered.
    output logic                 [     QueueBits-1:0] step_queue_o,
    // Whether that queue waits, before the step and after it.
    output logic                                      was_waiting_o,
    output logic                                      is_waiting_o
);

  localparam int unsigned Groups = 1 << QueueBits / 2;
  localparam int unsigned GroupQueues = (1 << QueueBits) / Groups;
  // {is not waiting, key, queue}
  localparam int unsigned EntryBits = 1 + KeyBits + QueueBits;

  logic has_step_q, is_choosing_q, is_sleeping, begins;
  logic [Groups*EntryBits-1:0] finalists_d, finalists_q;
  logic [KeyBits:0] unused_key;
  logic [QueueBits-1:0] winner;

  for (genvar group = 0; group < Groups; group++) begin : g_group
    logic [GroupQueues*EntryBits-1:0] entries;
    for (genvar member = 0; member < GroupQueues; member++) begin : g_member
      localparam int unsigned Queue = group * GroupQueues + member;
      if (Queue < Queues) begin : g_queue
        assign entries[member*EntryBits+:EntryBits] = {
          !waiting_o[Queue], keys_i[Queue*KeyBits+:KeyBits], QueueBits'(Queue)
        };
      end else begin : g_spare
        assign entries[member*EntryBits+:EntryBits] = '1;
      end
    end
    fairlane_minimum #(.Entries(GroupQueues), .KeyBits(1 + KeyBits), .TagBits(QueueBits)) u_heat (
        .entries_i(entries),
        .entry_o  (finalists_d[group*EntryBits+:EntryBits])
    );
  end

  fairlane_minimum #(.Entries(Groups), .KeyBits(1 + KeyBits), .TagBits(QueueBits)) u_final (
      .entries_i(finalists_q),
      .entry_o  ({unused_key, winner})
  );

  assign grant_valid_o = has_step_q && step_kind_o == fairlane_pkg::Dispatch;
  assign step_valid_o = has_step_q && (!grant_valid_o || grant_ready_i);
  assign event_ready_o = !is_choosing_q && (!grant_valid_o || grant_ready_i);

  // A queue must not go to sleep under a decision.
  assign is_sleeping = event_valid_i && event_kind_i == fairlane_pkg::Sleep
      || has_step_q && step_kind_o == fairlane_pkg::Sleep;
  assign begins = want_i && |waiting_o && !is_choosing_q && !grant_valid_o && !is_sleeping;

  always_comb begin
    case (step_kind_o)
      fairlane_pkg::Wake: is_waiting_o = 1'b1;
      fairlane_pkg::Sleep: is_waiting_o = 1'b0;
      fairlane_pkg::Dispatch: is_waiting_o = !grant_last_i;
      default: is_waiting_o = was_waiting_o;
    endcase
  end

  fairlane_table #(.Words(Queues), .Bits(1)) u_waiting (
      .clk_i,
      .rst_ni,
      .index_i(step_queue_o),
      .word_o (was_waiting_o),
      .write_i(step_valid_o),
      .word_i (is_waiting_o),
      .words_o(waiting_o)
  );

  always_ff @(posedge clk_i) begin
    finalists_q <= finalists_d;
    if (is_choosing_q) begin
      step_kind_o  <= fairlane_pkg::Dispatch;
      step_queue_o <= winner;
    end else if (event_ready_o) begin
      step_kind_o  <= event_kind_i;
      step_queue_o <= event_queue_i;
    end
    is_choosing_q <= rst_ni && begins;
    has_step_q <= rst_ni && (event_valid_i || !event_ready_o);
  end

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni && grant_valid_o) assert (was_waiting_o);
  end
`endif

endmodule
