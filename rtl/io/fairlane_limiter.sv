// The accelerator shaper's rate limiter, for each lane. Work may go while the lane's clock is not ahead of the time, and
// is paid for afterwards, so work of any size keeps to the rate. A lane keeps its clock's *lead*, which never wraps.
//
// A lane that does not wait saves up to its burst. One that is kept waiting makes up for `catch_up_i` more, and for two of
// its longest steps. Work is paid for two cycles after it went, and its lane is closed until then: it can go every third.
module fairlane_limiter #(
    parameter  int unsigned Lanes        = 8,
    parameter  int unsigned BytesBits    = 16,
    // A period counts ticks for a byte or a request, with so many bits of fraction. 0 is no limit.
    parameter  int unsigned PeriodBits   = 48,
    parameter  int unsigned FractionBits = 24,
    parameter  int unsigned BurstBits    = 32,
    localparam int unsigned LaneBits     = Lanes > 1 ? $clog2(Lanes) : 1
) (
    input logic clk_i,
    input logic rst_ni,
    input logic tick_i,

    input logic [       BurstBits-1:0] catch_up_i,
    // For each lane.
    input logic [Lanes*PeriodBits-1:0] periods_i,
    input logic [           Lanes-1:0] counts_requests_i,
    input logic [ Lanes*BurstBits-1:0] bursts_i,

    input  logic [Lanes-1:0] waiting_i,
    output logic [Lanes-1:0] open_o,

    // A request, or a piece of one: its bytes, and whether it ends the request. It is ready while its lane is open.
    input  logic                 work_valid_i,
    output logic                 work_ready_o,
    input  logic [ LaneBits-1:0] work_lane_i,
    input  logic [BytesBits-1:0] work_bytes_i,
    input  logic                 work_is_last_i
);

  localparam int unsigned StepBits = PeriodBits + BytesBits;
  localparam int unsigned WholeBits = StepBits - FractionBits;
  // Signed, and with room for all that a lane can make up for.
  localparam int unsigned LeadBits = (WholeBits > BurstBits ? WholeBits : BurstBits) + 3;
  localparam int unsigned ClockBits = LeadBits + FractionBits;

  logic [1:0] is_paying_q;
  logic [LaneBits-1:0] priced_lane_q, paying_lane_q;
  logic [PeriodBits-1:0] period, period_q;
  logic [BytesBits-1:0] count_q;
  logic [StepBits-1:0] step_d, step_q;
  logic counts_requests;

  fairlane_select #(.Words(Lanes), .Bits(1)) u_open (.words_i(open_o), .index_i(work_lane_i), .word_o(work_ready_o));
  fairlane_select #(.Words(Lanes), .Bits(PeriodBits)) u_period (.words_i(periods_i), .index_i(work_lane_i), .word_o(period));
  fairlane_select #(.Words(Lanes), .Bits(1)) u_unit (
      .words_i(counts_requests_i),
      .index_i(work_lane_i),
      .word_o (counts_requests)
  );
  fairlane_product #(.WideBits(PeriodBits), .NarrowBits(BytesBits)) u_step (
      .wide_i   (period_q),
      .narrow_i (count_q),
      .addend_i (PeriodBits'(0)),
      .product_o(step_d)
  );

  always_ff @(posedge clk_i) begin
    is_paying_q <= rst_ni ? {is_paying_q[0], work_valid_i && work_ready_o} : '0;
    {priced_lane_q, period_q} <= {work_lane_i, period};
    count_q <= counts_requests ? BytesBits'(work_is_last_i) : work_bytes_i;
    paying_lane_q <= priced_lane_q;
    step_q <= step_d;
  end

  // Paying. Before that, the clock is brought up to the earliest that it may be.

  logic [Lanes*ClockBits-1:0] clocks;
  logic [Lanes*WholeBits-1:0] unused_longest;
  logic [ClockBits-1:0] clock, paid;
  logic [BurstBits-1:0] burst;
  logic [WholeBits-1:0] longest, longest_d;
  logic [LeadBits-1:0] earliest;

  fairlane_select #(.Words(Lanes), .Bits(ClockBits)) u_clock (.words_i(clocks), .index_i(paying_lane_q), .word_o(clock));
  fairlane_select #(.Words(Lanes), .Bits(BurstBits)) u_burst (.words_i(bursts_i), .index_i(paying_lane_q), .word_o(burst));
  fairlane_table #(.Words(Lanes), .Bits(WholeBits)) u_longest (
      .clk_i,
      .rst_ni,
      .index_i(paying_lane_q),
      .word_o (longest),
      .write_i(is_paying_q[1]),
      .word_i (longest_d),
      .words_o(unused_longest)
  );

  assign longest_d = step_q[FractionBits+:WholeBits] > longest ? step_q[FractionBits+:WholeBits] : longest;
  assign earliest = -(LeadBits'(catch_up_i) + LeadBits'(burst) + LeadBits'({longest_d, 1'b0}));
  assign paid = ($signed(clock[FractionBits+:LeadBits]) < $signed(earliest) ? {earliest, FractionBits'(0)} : clock)
      + ClockBits'(step_q) - (ClockBits'(tick_i) << FractionBits);

  localparam logic [LeadBits-1:0] Least = LeadBits'(1) << LeadBits - 1;

  for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
    logic [LeadBits-1:0] lead_q, lead, saved;
    logic [FractionBits-1:0] fraction_q;
    logic is_priced, is_paying;

    assign is_priced = is_paying_q[0] && priced_lane_q == LaneBits'(lane);
    assign is_paying = is_paying_q[1] && paying_lane_q == LaneBits'(lane);
    assign open_o[lane] = $signed(lead_q) <= 0 && !is_priced && !is_paying;
    assign clocks[lane*ClockBits+:ClockBits] = {lead_q, fraction_q};
    assign lead = lead_q - LeadBits'(tick_i && lead_q != Least);
    assign saved = -(LeadBits'(bursts_i[lane*BurstBits+:BurstBits]));

    always_ff @(posedge clk_i) begin
      if (!rst_ni) {lead_q, fraction_q} <= '0;
      else if (is_paying) {lead_q, fraction_q} <= paid;
      else if (!waiting_i[lane] && !is_priced && $signed(lead) < $signed(saved)) {lead_q, fraction_q} <= {saved, FractionBits'(0)};
      else lead_q <= lead;
    end
  end

endmodule
