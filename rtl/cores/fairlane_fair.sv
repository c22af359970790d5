// `fair`: grants the queue with the lowest virtual clock, which is its core time multiplied by its *stride*, the
// reciprocal of its weight. Queues under their floor come first, and then those below their cap. The timing is that of
// fairlane_ranking.
//
// A grant charges an estimate: the cost of the queue's last job, rounded down to a power of two. `Finish` refunds that and
// charges the true cost. `Wake` lifts a clock to the present virtual time. A cap is checked at the queue's own steps,
// and is one core higher for a queue that was behind virtual time: one of short jobs could never catch up otherwise.
//
// Clocks do not wrap. A *span* is a quarter of their range: when virtual time reaches two spans, everything that can be
// is set back by one. No job takes a clock more than a span ahead of virtual time.
module fairlane_fair #(
    parameter  int unsigned Queues        = 8,
    parameter  int unsigned CountBits     = 7,
    parameter  int unsigned WeightBits    = 16,
    parameter  int unsigned StrideBits    = 16,
    parameter  int unsigned CostBits      = 24,
    parameter  int unsigned ClockBits     = 42,
    // The low bits of a clock, which take no part in its rank.
    parameter  int unsigned IgnoredBits   = 16,
    // As powers of two: a queue's first estimate, and the largest.
    parameter  int unsigned FirstEstimate = 8,
    parameter  int unsigned MostEstimate  = 15,
    localparam int unsigned QueueBits     = $clog2(Queues)
) (
    input logic                 clk_i,
    input logic                 rst_ni,
    input logic [CountBits-1:0] cores_i,

    input  logic                                  event_valid_i,
    output logic                                  event_ready_o,
    input  fairlane_pkg::event_e                  event_kind_i,
    input  logic                 [ QueueBits-1:0] event_queue_i,
    input  logic                 [WeightBits-1:0] event_weight_i,
    input  logic                 [StrideBits-1:0] event_stride_i,
    input  logic                 [ CountBits-1:0] event_floor_i,
    input  logic                 [  CostBits-1:0] event_cost_i,
    input  fairlane_pkg::turn_t                   event_turn_i,

    input  logic                 want_i,
    output logic                 grant_valid_o,
    input  logic                 grant_ready_i,
    output logic [QueueBits-1:0] grant_queue_o,
    output fairlane_pkg::turn_t  grant_turn_o,
    input  logic                 grant_last_i
);

  localparam int unsigned TotalBits = WeightBits + QueueBits;
  localparam int unsigned EstimateBits = $bits(event_turn_i) - 1;
  localparam int unsigned ChargeBits = CostBits + StrideBits;
  localparam int unsigned KeyBits = 2 + ClockBits - IgnoredBits;
  // Room for a clock with any charge, and a sign.
  localparam int unsigned WideBits = (ClockBits > ChargeBits ? ClockBits : ChargeBits) + 2;
  localparam logic [WideBits-1:0] Sign = WideBits'(1) << WideBits - 1;

  logic step_valid, was_waiting, is_waiting;
  fairlane_pkg::event_e step_kind;
  logic [QueueBits-1:0] step_queue;
  logic [Queues-1:0] unused_waiting;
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
      .waiting_o    (unused_waiting),
      .step_valid_o (step_valid),
      .step_kind_o  (step_kind),
      .step_queue_o (step_queue),
      .was_waiting_o(was_waiting),
      .is_waiting_o (is_waiting)
  );
  assign grant_queue_o = step_queue;

  // While an event is accepted: the one multiplication. A stride is set here too, so that the next event has it.

  logic [Queues*StrideBits-1:0] strides;
  logic [StrideBits-1:0] event_stride;
  logic [ChargeBits-1:0] charge_d, charge_q;
  logic [EstimateBits-1:0] new_estimate_d, new_estimate_q;
  fairlane_pkg::turn_t turn_q;
  logic [WeightBits-1:0] new_weight_q;
  logic [CountBits-1:0] new_floor_q;

  fairlane_table #(.Words(Queues), .Bits(StrideBits), .Reset({StrideBits{1'b1}})) u_strides (
      .clk_i,
      .rst_ni,
      .index_i(event_queue_i),
      .word_o (event_stride),
      .write_i(event_valid_i && event_ready_o && event_kind_i == fairlane_pkg::Set),
      .word_i (event_stride_i),
      .words_o(strides)
  );

  fairlane_product #(.WideBits(CostBits), .NarrowBits(StrideBits)) u_charge (
      .wide_i   (event_cost_i),
      .narrow_i (event_stride),
      .addend_i (CostBits'(0)),
      .product_o(charge_d)
  );

  always_comb begin
    new_estimate_d = '0;
    for (int power = 1; power <= MostEstimate; power++) begin
      if (event_cost_i >> power != '0) new_estimate_d = EstimateBits'(power);
    end
  end

  always_ff @(posedge clk_i) begin
    charge_q <= charge_d;
    {new_estimate_q, turn_q, new_weight_q, new_floor_q} <= {new_estimate_d, event_turn_i, event_weight_i, event_floor_i};
  end

  // The step: the queue's counts, and its standing against its floor and its cap.

  logic is_set, is_start, is_dispatch, is_finish, is_under_floor, is_behind, is_at_cap, was_active, is_active;
  logic [WeightBits-1:0] weight, weight_d;
  logic [CountBits-1:0] floor, floor_d, dispatched, dispatched_d, running, running_d;
  logic [EstimateBits-1:0] estimate;
  logic [TotalBits-1:0] active_weight_q;
  logic [Queues*(WeightBits+CountBits)-1:0] unused_settings;
  logic [Queues*EstimateBits-1:0] unused_estimates;
  logic [Queues*2*CountBits-1:0] unused_counts;

  assign is_set = step_kind == fairlane_pkg::Set;
  assign is_start = step_kind == fairlane_pkg::Start;
  assign is_dispatch = step_kind == fairlane_pkg::Dispatch;
  assign is_finish = step_kind == fairlane_pkg::Finish;

  assign {weight_d, floor_d} = is_set ? {new_weight_q, new_floor_q} : {weight, floor};
  assign dispatched_d = dispatched + {{CountBits - 1{is_finish}}, is_finish || is_dispatch};
  assign running_d = running + {{CountBits - 1{is_finish}}, is_finish || is_start};
  assign was_active = was_waiting || dispatched != '0;
  assign is_active = is_waiting || dispatched_d != '0;
  assign is_under_floor = running < floor;
  assign grant_turn_o = {is_under_floor, estimate};

  fairlane_table #(.Words(Queues), .Bits(WeightBits + CountBits), .Reset(1)) u_settings (
      .clk_i,
      .rst_ni,
      .index_i(step_queue),
      .word_o ({floor, weight}),
      .write_i(step_valid && is_set),
      .word_i ({new_floor_q, new_weight_q}),
      .words_o(unused_settings)
  );
  fairlane_table #(.Words(Queues), .Bits(EstimateBits), .Reset(EstimateBits'(FirstEstimate))) u_estimates (
      .clk_i,
      .rst_ni,
      .index_i(step_queue),
      .word_o (estimate),
      .write_i(step_valid && is_finish),
      .word_i (new_estimate_q),
      .words_o(unused_estimates)
  );
  fairlane_table #(.Words(Queues), .Bits(2 * CountBits)) u_counts (
      .clk_i,
      .rst_ni,
      .index_i(step_queue),
      .word_o ({dispatched, running}),
      .write_i(step_valid),
      .word_i ({dispatched_d, running_d}),
      .words_o(unused_counts)
  );
  // The total is the one from before the step. It only differs for a queue that runs nothing, which is below any cap.
  fairlane_quota #(.CountBits(CountBits), .WeightBits(WeightBits), .TotalBits(TotalBits)) u_cap (
      .held_i      (running_d),
      .capacity_i  (cores_i),
      .weight_i    (weight),
      .total_i     (active_weight_q),
      .spare_i     (is_behind),
      .is_reached_o(is_at_cap)
  );

  always_ff @(posedge clk_i) begin
    if (!rst_ni) active_weight_q <= '0;
    else if (step_valid) begin
      active_weight_q <= active_weight_q + (is_active ? TotalBits'(weight_d) : '0)
          - (was_active ? TotalBits'(weight) : '0);
    end
  end

  // The step: the queue's clock, and virtual time.

  logic [Queues*ClockBits-1:0] clocks;
  logic [StrideBits-1:0] stride;
  logic [ClockBits-1:0] now_q, now_d, clock, clock_d, lead, ceiling;
  logic [WideBits-1:0] pledge, pledged, charged;
  logic was_above, ends_above, rewinds;

  fairlane_select #(.Words(Queues), .Bits(ClockBits)) u_clock (.words_i(clocks), .index_i(step_queue), .word_o(clock));
  fairlane_select #(.Words(Queues), .Bits(StrideBits)) u_stride (.words_i(strides), .index_i(step_queue), .word_o(stride));

  function automatic logic [ClockBits-1:0] not_below_zero(input logic [WideBits-1:0] wide);
    not_below_zero = wide[WideBits-1] ? '0 : wide[ClockBits-1:0];
  endfunction

  function automatic logic [ClockBits-1:0] rewound(input logic [ClockBits-1:0] value, input logic is_to_be);
    rewound = {value[ClockBits-1-:2] - 2'(is_to_be && value[ClockBits-1-:2] != '0), value[ClockBits-3:0]};
  endfunction

  // The estimate is added at a grant, and taken off at a finish.
  assign pledge = WideBits'(stride) << (is_finish ? turn_q[EstimateBits-1:0] : estimate);
  fairlane_sum #(.Bits(WideBits)) u_pledged (
      .terms_i({WideBits'(clock), pledge ^ {WideBits{is_finish}}}),
      .carry_i(is_finish),
      .sum_o  (pledged)
  );
  fairlane_sum #(.Terms(3), .Bits(WideBits)) u_charged (
      .terms_i({~pledge, WideBits'(clock), WideBits'(charge_q)}),
      .carry_i(1'b1),
      .sum_o  (charged)
  );
  // What a floor gives beyond the weighted share must not pile up as a debt.
  assign lead = turn_q[EstimateBits] ? ClockBits'(stride) << MostEstimate + 2 : ClockBits'(1) << ClockBits - 2;
  fairlane_sum #(.Bits(ClockBits)) u_ceiling (.terms_i({now_q, lead}), .carry_i(1'b0), .sum_o(ceiling));

  fairlane_less #(.Bits(ClockBits)) u_behind (.one_i(clock), .other_i(now_q), .is_less_o(is_behind));
  // With their signs flipped, signed numbers compare as unsigned ones.
  fairlane_less #(.Bits(WideBits)) u_ends_above (
      .one_i    (WideBits'(ceiling) ^ Sign),
      .other_i  (charged ^ Sign),
      .is_less_o(ends_above)
  );
  fairlane_less #(.Bits(WideBits)) u_was_above (
      .one_i    (WideBits'(ceiling) ^ Sign),
      .other_i  (pledged ^ Sign),
      .is_less_o(was_above)
  );

  always_comb begin
    {clock_d, now_d} = {clock, now_q};
    case (step_kind)
      fairlane_pkg::Wake: if (is_behind) clock_d = now_q;
      fairlane_pkg::Dispatch: begin
        clock_d = pledged[ClockBits] ? '1 : pledged[ClockBits-1:0];
        if (!is_behind && !is_under_floor) now_d = clock;
      end
      fairlane_pkg::Finish: begin
        if (!ends_above) clock_d = not_below_zero(charged);
        else if (!was_above) clock_d = ceiling;
        else clock_d = pledged[ClockBits-1:0];
      end
      default: ;
    endcase
  end

  assign rewinds = step_valid && is_dispatch && (now_q[ClockBits-1] || clock[ClockBits-1] && !is_under_floor);

  always_ff @(posedge clk_i) begin
    if (!rst_ni) now_q <= '0;
    else if (step_valid) now_q <= rewound(now_d, rewinds);
  end

  for (genvar queue = 0; queue < Queues; queue++) begin : g_queue
    logic [ClockBits-1:0] clock_q;
    logic is_ordinary_q, is_at_cap_q, is_stepped;

    assign is_stepped = step_valid && step_queue == QueueBits'(queue);
    assign clocks[queue*ClockBits+:ClockBits] = clock_q;
    assign keys[queue*KeyBits+:KeyBits] = {is_ordinary_q, is_at_cap_q, clock_q[ClockBits-1:IgnoredBits]};

    always_ff @(posedge clk_i) begin
      if (!rst_ni) begin
        {clock_q, is_ordinary_q, is_at_cap_q} <= '0;
      end else begin
        clock_q <= is_stepped ? rewound(clock_d, rewinds) : rewound(clock_q, rewinds);
        if (is_stepped) is_ordinary_q <= running_d >= floor_d;
        if (is_stepped && !is_set) is_at_cap_q <= is_at_cap;
      end
    end
  end

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni && step_valid && is_start) assert (running < dispatched);
    if (rst_ni && step_valid && is_finish) assert (running != '0);
  end
`endif

endmodule
