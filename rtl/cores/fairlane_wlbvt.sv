// `wlbvt`, Listing 1 of the OSMOSIS paper: grants the queue with the lowest lifetime mean of jobs held, per weight,
// among those below their limit. The timing is that of fairlane_ranking.
//
// Two things are stale. A mean is as fairlane_mean_divider last left it. A limit is checked at the queue's own wakes,
// grants and finishes; so one that is at its limit is not barred but comes last, and no slot idles on an old verdict.
// When a queue's active cycles reach 2 ** (CounterBits - 1), its next tick halves both counters and counts nothing.
module fairlane_wlbvt #(
    parameter  int unsigned Queues       = 8,
    parameter  int unsigned CountBits    = 7,
    parameter  int unsigned WeightBits   = 16,
    parameter  int unsigned CounterBits  = 32,
    parameter  int unsigned FractionBits = 19,
    localparam int unsigned QueueBits    = $clog2(Queues)
) (
    input logic                 clk_i,
    input logic                 rst_ni,
    input logic                 tick_i,
    input logic [CountBits-1:0] slots_i,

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

  localparam int unsigned TotalBits = WeightBits + QueueBits;
  localparam int unsigned SumBits = CounterBits - 1 + CountBits;
  localparam int unsigned MeanBits = CountBits + FractionBits;
  localparam int unsigned KeyBits = 1 + MeanBits;
  localparam int unsigned SampleBits = SumBits + CounterBits + WeightBits;

  logic step_valid, was_waiting, is_waiting;
  fairlane_pkg::event_e step_kind;
  logic [QueueBits-1:0] step_queue;
  logic [Queues-1:0] waiting, active;
  logic [Queues*KeyBits-1:0] keys;

  fairlane_ranking #(.Queues(Queues), .KeyBits(KeyBits)) u_ranking (
      .clk_i,
      .rst_ni,
      .event_valid_i,
      .event_ready_o,
      .event_kind_i,
      .event_queue_i,
      .want_i,
      .grant_valid_o,
      .grant_ready_i,
      .grant_last_i,
      .keys_i       (keys),
      .waiting_o    (waiting),
      .step_valid_o (step_valid),
      .step_kind_o  (step_kind),
      .step_queue_o (step_queue),
      .was_waiting_o(was_waiting),
      .is_waiting_o (is_waiting)
  );
  assign grant_queue_o = step_queue;

  // The step: a queue's weight and the jobs that it holds, and the weight of all that wait.

  logic is_set, is_wake, is_dispatch, is_finish, is_at_limit;
  logic [WeightBits-1:0] new_weight_q, weight, weight_d;
  logic [CountBits-1:0] held, held_d;
  logic [TotalBits-1:0] waiting_weight_q;
  logic [Queues*WeightBits-1:0] weights;
  logic [Queues*CountBits-1:0] helds;

  assign is_set = step_kind == fairlane_pkg::Set;
  assign is_wake = step_kind == fairlane_pkg::Wake;
  assign is_dispatch = step_kind == fairlane_pkg::Dispatch;
  assign is_finish = step_kind == fairlane_pkg::Finish;
  assign weight_d = is_set ? new_weight_q : weight;
  assign held_d = held + {{CountBits - 1{is_finish}}, is_finish || is_dispatch};

  fairlane_table #(.Words(Queues), .Bits(WeightBits), .Reset(1)) u_weights (
      .clk_i,
      .rst_ni,
      .index_i(step_queue),
      .word_o (weight),
      .write_i(step_valid && is_set),
      .word_i (new_weight_q),
      .words_o(weights)
  );
  fairlane_table #(.Words(Queues), .Bits(CountBits)) u_held (
      .clk_i,
      .rst_ni,
      .index_i(step_queue),
      .word_o (held),
      .write_i(step_valid),
      .word_i (held_d),
      .words_o(helds)
  );
  // A queue that wakes is not in the total yet. Its own term moves to the other side.
  fairlane_quota #(.CountBits(CountBits), .WeightBits(WeightBits), .TotalBits(TotalBits)) u_limit (
      .held_i      (held_d),
      .capacity_i  (is_wake ? slots_i - held : slots_i),
      .weight_i    (weight),
      .total_i     (waiting_weight_q),
      .spare_i     (1'b0),
      .is_reached_o(is_at_limit)
  );

  always_ff @(posedge clk_i) begin
    new_weight_q <= event_weight_i;
    if (!rst_ni) waiting_weight_q <= '0;
    else if (step_valid) begin
      waiting_weight_q <= waiting_weight_q + (is_waiting ? TotalBits'(weight_d) : '0)
          - (was_waiting ? TotalBits'(weight) : '0);
    end
  end

  // Each queue's counters and key.

  logic mean_valid;
  logic [QueueBits-1:0] sample_queue, mean_queue;
  logic [SampleBits-1:0] sample;
  logic [Queues*SampleBits-1:0] samples;
  logic [MeanBits-1:0] mean;

  for (genvar queue = 0; queue < Queues; queue++) begin : g_queue
    logic [SumBits-1:0] held_cycles_q;
    logic [CounterBits-1:0] active_cycles_q;
    logic [MeanBits-1:0] mean_q;
    logic is_at_limit_q, is_halved;

    assign active[queue] = waiting[queue] || helds[queue*CountBits+:CountBits] != '0;
    assign is_halved = active_cycles_q[CounterBits-1];
    assign keys[queue*KeyBits+:KeyBits] = {is_at_limit_q, mean_q};
    assign samples[queue*SampleBits+:SampleBits] = {
      held_cycles_q, active_cycles_q, weights[queue*WeightBits+:WeightBits]
    };

    always_ff @(posedge clk_i) begin
      if (!rst_ni) begin
        {held_cycles_q, active_cycles_q, mean_q, is_at_limit_q} <= '0;
      end else begin
        if (tick_i && active[queue]) begin
          held_cycles_q <= is_halved ? held_cycles_q >> 1 : held_cycles_q + SumBits'(helds[queue*CountBits+:CountBits]);
          active_cycles_q <= is_halved ? CounterBits'(1) << CounterBits - 2 : active_cycles_q + 1'b1;
        end
        if (mean_valid && mean_queue == QueueBits'(queue)) mean_q <= mean;
        if (step_valid && (is_wake || is_dispatch || is_finish) && step_queue == QueueBits'(queue)) begin
          is_at_limit_q <= is_at_limit;
        end
      end
    end
  end

  fairlane_select #(.Words(Queues), .Bits(SampleBits)) u_sample (
      .words_i(samples),
      .index_i(sample_queue),
      .word_o (sample)
  );
  fairlane_mean_divider #(
      .Queues      (Queues),
      .CountBits   (CountBits),
      .WeightBits  (WeightBits),
      .CounterBits (CounterBits),
      .FractionBits(FractionBits)
  ) u_divider (
      .clk_i,
      .rst_ni,
      .tick_i,
      .active_i              (active),
      .sample_queue_o        (sample_queue),
      .sample_held_cycles_i  (sample[WeightBits+CounterBits+:SumBits]),
      .sample_active_cycles_i(sample[WeightBits+:CounterBits]),
      .sample_weight_i       (sample[0+:WeightBits]),
      .mean_valid_o          (mean_valid),
      .mean_queue_o          (mean_queue),
      .mean_o                (mean)
  );

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni && step_valid && is_finish) assert (held != '0);
  end
`endif

endmodule
