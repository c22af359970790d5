// `rr` and `wrr`: waiting queues take turns in the order of their indices. A turn is one job, or `weight` jobs.
//
// It decides in every cycle, also in the one in which a grant is taken, and offers the grant in the next. A decision sees
// the events of earlier cycles. A waiting queue is passed over for at most one turn of each other queue.
module fairlane_round_robin #(
    parameter  int unsigned Queues     = 8,
    parameter  bit          IsWeighted = 1'b1,
    parameter  int unsigned WeightBits = 16,
    localparam int unsigned QueueBits  = $clog2(Queues)
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic                                  event_valid_i,
    output logic                                  event_ready_o,
    input  fairlane_pkg::event_e                  event_kind_i,
    input  logic                 [ QueueBits-1:0] event_queue_i,
    input  logic                 [WeightBits-1:0] event_weight_i,

    input  logic                 want_i,
    output logic                 grant_valid_o,
    input  logic                 grant_ready_i,
    output logic [QueueBits-1:0] grant_queue_o,
    input  logic                 grant_last_i
);

  logic [Queues-1:0] waiting_q, waiting_d;
  logic [QueueBits-1:0] next;
  logic is_sleeping, is_taken, is_emptied, has_next, decides, stays;

  assign is_sleeping = event_valid_i && event_kind_i == fairlane_pkg::Sleep;
  assign event_ready_o = !(is_sleeping && grant_valid_o);
  assign is_taken = grant_valid_o && grant_ready_i;
  assign is_emptied = is_taken && grant_last_i;

  // Between grants, `grant_queue_o` is the queue that had the last.
  fairlane_next #(.Size(Queues)) u_next (.set_i(waiting_q), .after_i(grant_queue_o), .found_o(has_next), .index_o(next));

  assign decides = want_i && (!grant_valid_o || grant_ready_i) && !is_sleeping
      && has_next && !(is_emptied && next == grant_queue_o);

  if (IsWeighted) begin : g_weighted
    logic [Queues*WeightBits-1:0] weights;
    // The jobs that the present turn has had, or 0 once it is over.
    logic [WeightBits-1:0] served_q, served, weight, unused_weight;

    fairlane_table #(.Words(Queues), .Bits(WeightBits), .Reset(1)) u_weights (
        .clk_i,
        .rst_ni,
        .index_i(event_queue_i),
        .word_o (unused_weight),
        .write_i(event_valid_i && event_kind_i == fairlane_pkg::Set),
        .word_i (event_weight_i),
        .words_o(weights)
    );
    fairlane_select #(.Words(Queues), .Bits(WeightBits)) u_weight (
        .words_i(weights),
        .index_i(grant_queue_o),
        .word_o (weight)
    );

    assign served = !is_taken ? served_q : served_q + 1'b1 < weight ? served_q + 1'b1 : '0;
    assign stays  = served != '0 && waiting_q[grant_queue_o] && !is_emptied;

    always_ff @(posedge clk_i) served_q <= !rst_ni || decides && !stays ? '0 : served;
  end else begin : g_plain
    logic unused_weight;
    assign {stays, unused_weight} = {1'b0, ^event_weight_i};
  end

  always_comb begin
    waiting_d = waiting_q;
    if (is_emptied) waiting_d &= ~(Queues'(1) << grant_queue_o);
    if (is_sleeping && event_ready_o) waiting_d &= ~(Queues'(1) << event_queue_i);
    if (event_valid_i && event_kind_i == fairlane_pkg::Wake) waiting_d |= Queues'(1) << event_queue_i;
  end

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      {waiting_q, grant_valid_o} <= '0;
      grant_queue_o <= QueueBits'(Queues - 1);
    end else begin
      waiting_q <= waiting_d;
      grant_valid_o <= decides || grant_valid_o && !grant_ready_i;
      if (decides && !stays) grant_queue_o <= next;
    end
  end

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni && grant_valid_o) assert (waiting_q[grant_queue_o]);
  end
`endif

endmodule
