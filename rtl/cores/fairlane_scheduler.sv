// Any of the core schedulers, behind one interface. It holds no job, only a few words for each queue.
//
// A decision begins in a cycle in which `want_i` is high, a queue waits, and no `Sleep` is under way. It always ends in a
// grant, so raise `want_i` only while there is room for one more job than those granted or offered. With the grant's
// handshake, `grant_last_i` says whether that was the queue's last job. An event in that same cycle counts as later.
//
//   Policy        From a `Wake` to its grant   Between grants   Takes notice of
//   Rr, Wrr       2 cycles                     1 cycle          Wake, Sleep, Set
//   Wlbvt         4                            3                and Finish
//   Fair          4                            3                and Start
module fairlane_scheduler #(
    parameter  int unsigned Policy        = fairlane_pkg::Fair,
    parameter  int unsigned Queues        = 8,
    // Of a number of cores, slots or jobs.
    parameter  int unsigned CountBits     = 7,
    parameter  int unsigned WeightBits    = 16,
    // Of `wlbvt`.
    parameter  int unsigned CounterBits   = 32,
    parameter  int unsigned FractionBits  = 19,
    // Of `fair`.
    parameter  int unsigned StrideBits    = 16,
    parameter  int unsigned CostBits      = 24,
    parameter  int unsigned ClockBits     = 42,
    parameter  int unsigned IgnoredBits   = 16,
    parameter  int unsigned FirstEstimate = 8,
    parameter  int unsigned MostEstimate  = 15,
    localparam int unsigned QueueBits     = $clog2(Queues)
) (
    input logic                 clk_i,
    input logic                 rst_ni,
    // Time passes in the cycles in which this is high.
    input logic                 tick_i,
    // The jobs that can run at once; and those that can be held at once, running or about to.
    input logic [CountBits-1:0] cores_i,
    input logic [CountBits-1:0] slots_i,

    input  logic                                  event_valid_i,
    output logic                                  event_ready_o,
    input  fairlane_pkg::event_e                  event_kind_i,
    input  logic                 [ QueueBits-1:0] event_queue_i,
    // With `Set`. A weight and a stride are at least 1.
    input  logic                 [WeightBits-1:0] event_weight_i,
    input  logic                 [StrideBits-1:0] event_stride_i,
    input  logic                 [ CountBits-1:0] event_floor_i,
    // With `Finish`: the cycles for which the job held its core, and its `grant_turn_o`.
    input  logic                 [  CostBits-1:0] event_cost_i,
    input  fairlane_pkg::turn_t                   event_turn_i,

    input  logic                 want_i,
    output logic                 grant_valid_o,
    input  logic                 grant_ready_i,
    output logic [QueueBits-1:0] grant_queue_o,
    output fairlane_pkg::turn_t  grant_turn_o,
    input  logic                 grant_last_i
);

  logic unused;
  assign unused = ^{tick_i, cores_i, slots_i, event_stride_i, event_floor_i, event_cost_i, event_turn_i};

  if (Policy == fairlane_pkg::Fair) begin : g_fair
    fairlane_fair #(
        .Queues       (Queues),
        .CountBits    (CountBits),
        .WeightBits   (WeightBits),
        .StrideBits   (StrideBits),
        .CostBits     (CostBits),
        .ClockBits    (ClockBits),
        .IgnoredBits  (IgnoredBits),
        .FirstEstimate(FirstEstimate),
        .MostEstimate (MostEstimate)
    ) u_fair (.*);
  end else if (Policy == fairlane_pkg::Wlbvt) begin : g_wlbvt
    fairlane_wlbvt #(
        .Queues      (Queues),
        .CountBits   (CountBits),
        .WeightBits  (WeightBits),
        .CounterBits (CounterBits),
        .FractionBits(FractionBits)
    ) u_wlbvt (.*);
    assign grant_turn_o = '0;
  end else if (Policy == fairlane_pkg::Rr || Policy == fairlane_pkg::Wrr) begin : g_round_robin
    fairlane_round_robin #(
        .Queues    (Queues),
        .IsWeighted(Policy == fairlane_pkg::Wrr),
        .WeightBits(WeightBits)
    ) u_round_robin (.*);
    assign grant_turn_o = '0;
  end else begin : g_bad_policy
    $error("Policy must be 0 for rr, 1 for wrr, 2 for wlbvt or 3 for fair");
  end

  if (Queues < 2) begin : g_bad_queues
    $error("Queues must be 2 or more");
  end

endmodule
