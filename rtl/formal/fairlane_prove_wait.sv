// A bounded wait: while the last queue, which loses every tie, waits, other queues get at most `MostPassed` grants.
//
// `rr` and `wrr` have any wakes, sleeps and weights. So has `fair`, with any costs from 1 up and any strides, which
// change between jobs; but no floors, which do come first for ever. `wlbvt` has weights of 1, and queues that never run
// empty: its divider does not see one that is idle whenever it looks. These two have one core, since a queue that holds
// its share of them does wait.
module fairlane_prove_wait #(
    parameter  int unsigned Policy     = fairlane_pkg::Fair,
    parameter  int unsigned Queues     = 3,
    parameter  int unsigned MostPassed = 3,
    localparam int unsigned QueueBits  = $clog2(Queues)
) (
    input logic                 clk_i,
    input logic                 event_valid_i,
    input logic [          2:0] kind_i,
    input logic [QueueBits-1:0] event_queue_i,
    input logic [          1:0] event_weight_i,
    input logic [          1:0] event_stride_i,
    input logic [          1:0] event_cost_i,
    input logic                 wish_i,
    input logic                 grant_ready_i,
    input logic                 grant_last_i
);

  localparam bit IsRoundRobin = Policy == fairlane_pkg::Rr || Policy == fairlane_pkg::Wrr;

  logic rst_ni, event_ready_o, grant_valid_o, want_i;
  logic is_possible, is_accepted, is_taken, is_held_q, is_running_q, was_held_q;
  logic [QueueBits-1:0] grant_queue_o, holder_q;
  fairlane_pkg::turn_t grant_turn_o, turn_q;
  logic [Queues-1:0] waiting_q;
  logic [$clog2(MostPassed+2)-1:0] passed_q;
  fairlane_pkg::event_e event_kind_i;

  always_comb begin
    case (kind_i)
      3'd0: event_kind_i = fairlane_pkg::Wake;
      3'd1: event_kind_i = fairlane_pkg::Sleep;
      3'd2: event_kind_i = fairlane_pkg::Start;
      3'd3: event_kind_i = fairlane_pkg::Finish;
      default: event_kind_i = fairlane_pkg::Set;
    endcase
  end

  fairlane_reset u_reset (.clk_i, .rst_no(rst_ni));
  fairlane_scheduler #(
      .Policy       (Policy),
      .Queues       (Queues),
      .CountBits    (2),
      .WeightBits   (2),
      .CounterBits  (4),
      .FractionBits (3),
      .StrideBits   (2),
      .CostBits     (2),
      .ClockBits    (4),
      .IgnoredBits  (0),
      .FirstEstimate(0),
      .MostEstimate (0)
  ) u_scheduler (
      .*,
      .tick_i       (1'b1),
      .cores_i      (2'd1),
      .slots_i      (2'd1),
      .event_floor_i(2'd0),
      .event_turn_i (turn_q)
  );

  assign want_i = wish_i && (IsRoundRobin || !is_held_q && !was_held_q && !grant_valid_o);
  assign is_accepted = event_valid_i && event_ready_o;
  assign is_taken = grant_valid_o && grant_ready_i;

  always_ff @(posedge clk_i) begin
    was_held_q <= is_held_q;
    if (is_taken) {is_held_q, holder_q, turn_q} <= {1'b1, grant_queue_o, grant_turn_o};
    if (is_taken && grant_last_i) waiting_q[grant_queue_o] <= 1'b0;
    if (is_accepted && event_kind_i == fairlane_pkg::Wake) waiting_q[event_queue_i] <= 1'b1;
    if (is_accepted && event_kind_i == fairlane_pkg::Sleep) waiting_q[event_queue_i] <= 1'b0;
    if (is_accepted && event_kind_i == fairlane_pkg::Start) is_running_q <= 1'b1;
    if (is_accepted && event_kind_i == fairlane_pkg::Finish) {is_held_q, is_running_q} <= '0;
    if (is_taken) passed_q <= 32'(grant_queue_o) == Queues - 1 ? '0 : passed_q + 1'b1;
    if (!waiting_q[Queues-1]) passed_q <= '0;
    if (!rst_ni) {is_held_q, was_held_q, is_running_q, passed_q} <= '0;
    if (!rst_ni) waiting_q <= '0;
  end

  always_comb begin
    case (event_kind_i)
      fairlane_pkg::Wake: is_possible = !waiting_q[event_queue_i];
      fairlane_pkg::Sleep: is_possible = waiting_q[event_queue_i] && Policy != fairlane_pkg::Wlbvt;
      fairlane_pkg::Start: is_possible = is_held_q && !is_running_q && event_queue_i == holder_q;
      fairlane_pkg::Finish: is_possible = is_running_q && event_queue_i == holder_q;
      default: is_possible = IsRoundRobin || Policy == fairlane_pkg::Fair && !is_held_q && !grant_valid_o;
    endcase
    assume (32'(event_queue_i) < Queues && event_weight_i != '0 && event_stride_i != '0 && event_cost_i != '0);
    assume (!event_valid_i || is_possible);
    if (Policy == fairlane_pkg::Wlbvt) assume (wish_i && grant_ready_i && !grant_last_i);
    if (rst_ni) assert (32'(passed_q) <= MostPassed);
  end

endmodule
