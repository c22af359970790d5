// One counter of the map, for each queue. It adds to one of them a cycle, a cycle after it is told to, and wraps.
module fairlane_counter #(
    parameter  int unsigned Count      = 8,
    parameter  int unsigned Bits       = 48,
    parameter  int unsigned AmountBits = 1,
    localparam int unsigned IndexBits  = Count > 1 ? $clog2(Count) : 1
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic                  add_i,
    input  logic [ IndexBits-1:0] index_i,
    input  logic [AmountBits-1:0] amount_i,
    output logic [Count*Bits-1:0] values_o
);

  logic adds_q;
  logic [IndexBits-1:0] index_q;
  logic [AmountBits-1:0] amount_q;
  logic [Bits-1:0] value;

  always_ff @(posedge clk_i) {adds_q, index_q, amount_q} <= {rst_ni && add_i, index_i, amount_i};

  fairlane_table #(.Words(Count), .Bits(Bits)) u_values (
      .clk_i,
      .rst_ni,
      .index_i(index_q),
      .word_o (value),
      .write_i(adds_q),
      .word_i (value + Bits'(amount_q)),
      .words_o(values_o)
  );

endmodule
