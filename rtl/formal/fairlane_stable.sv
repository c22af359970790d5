// A stable handshake: what is offered stays, unchanged, until it is taken. Asserted of an output, assumed of an input.
module fairlane_stable #(
    parameter int unsigned Bits      = 1,
    parameter bit          IsAssumed = 1'b0
) (
    input logic            clk_i,
    input logic            rst_ni,
    input logic            valid_i,
    input logic            ready_i,
    input logic [Bits-1:0] data_i
);

  logic is_stalled_q, holds;
  logic [Bits-1:0] data_q;

  always_ff @(posedge clk_i) {is_stalled_q, data_q} <= {rst_ni && valid_i && !ready_i, data_i};
  assign holds = !rst_ni || !is_stalled_q || valid_i && data_i == data_q;

  always_comb begin
    if (IsAssumed) assume (holds);
    else assert (holds);
  end

endmodule
