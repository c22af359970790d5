// The one divider of `wlbvt`. It visits the active queues in turn, and gives each its mean of jobs held, per weight.
//
// A visit takes 2 * MeanBits + 1 ticks: one to sample the counters, and one for each bit of two divisions, by the active
// cycles and then by the weight. The mean comes out in the tick that samples the next queue.
module fairlane_mean_divider #(
    parameter  int unsigned Queues       = 8,
    parameter  int unsigned CountBits    = 7,
    parameter  int unsigned WeightBits   = 16,
    parameter  int unsigned CounterBits  = 32,
    parameter  int unsigned FractionBits = 19,
    localparam int unsigned QueueBits    = $clog2(Queues),
    localparam int unsigned SumBits      = CounterBits - 1 + CountBits,
    localparam int unsigned MeanBits     = CountBits + FractionBits
) (
    input logic clk_i,
    input logic rst_ni,
    input logic tick_i,

    input  logic [     Queues-1:0] active_i,
    // It looks these up for the queue that it names.
    output logic [  QueueBits-1:0] sample_queue_o,
    input  logic [    SumBits-1:0] sample_held_cycles_i,
    input  logic [CounterBits-1:0] sample_active_cycles_i,
    input  logic [ WeightBits-1:0] sample_weight_i,

    output logic                 mean_valid_o,
    output logic [QueueBits-1:0] mean_queue_o,
    output logic [ MeanBits-1:0] mean_o
);

  localparam int unsigned Bits = CounterBits > WeightBits ? CounterBits : WeightBits;
  localparam int unsigned PhaseBits = $clog2(2 * MeanBits + 1);

  logic [PhaseBits-1:0] phase_q;
  logic has_active, is_visiting_q;
  logic [Bits-1:0] remainder_q, divisor_q;
  logic [WeightBits-1:0] weight_q;
  logic [Bits:0] trial;
  logic fits;

  fairlane_next #(.Size(Queues)) u_next (
      .set_i  (active_i),
      .after_i(mean_queue_o),
      .found_o(has_active),
      .index_o(sample_queue_o)
  );

  assign mean_valid_o = tick_i && phase_q == '0 && is_visiting_q;

  // Restoring division: the dividend leaves `mean_o` at the top as the quotient enters at the bottom.
  assign trial = {remainder_q, mean_o[MeanBits-1]};
  assign fits = trial >= {1'b0, divisor_q};

  always_ff @(posedge clk_i) begin
    if (tick_i && phase_q == '0) begin
      // The mean is below 2 ** CountBits, so the dividend's upper part is already a remainder.
      remainder_q <= Bits'(sample_held_cycles_i[SumBits-1:CountBits]);
      mean_o <= {sample_held_cycles_i[CountBits-1:0], FractionBits'(0)};
      divisor_q <= Bits'(sample_active_cycles_i) | Bits'(sample_active_cycles_i == '0);
      weight_q <= sample_weight_i;
    end else if (tick_i) begin
      remainder_q <= Bits'(fits ? trial - {1'b0, divisor_q} : trial);
      mean_o <= {mean_o[MeanBits-2:0], fits};
      if (phase_q == PhaseBits'(MeanBits)) {remainder_q, divisor_q} <= {Bits'(0), Bits'(weight_q)};
    end

    if (!rst_ni) begin
      {phase_q, is_visiting_q} <= '0;
      mean_queue_o <= QueueBits'(Queues - 1);
    end else if (tick_i) begin
      phase_q <= phase_q == PhaseBits'(2 * MeanBits) ? '0 : phase_q + 1'b1;
      if (phase_q == '0) is_visiting_q <= has_active;
      if (phase_q == '0 && has_active) mean_queue_o <= sample_queue_o;
    end
  end

endmodule
