// Adds two or more terms and a carry, modulo 2 ** Bits: a carry-save tree, and then a Kogge-Stone adder. Each carry is
// one multiplexer, so this is half as deep as what an open synthesizer makes of `+`. Combinational.
module fairlane_sum #(
    parameter int unsigned Terms = 2,
    parameter int unsigned Bits  = 8
) (
    input  logic [Terms*Bits-1:0] terms_i,
    input  logic                  carry_i,
    output logic [      Bits-1:0] sum_o
);

  // A queue: each step takes three terms from its front, and puts two at its back.
  localparam int unsigned Places = 3 * Terms - 4;

  for (genvar place = 0; place < Places; place++) begin : g_place
    logic [Bits-1:0] term;
    if (place < Terms) begin : g_given
      assign term = terms_i[place*Bits+:Bits];
    end else begin : g_saved
      localparam int unsigned Front = (place - Terms) / 2 * 3;
      logic [Bits-1:0] differs;
      assign differs = g_place[Front].term ^ g_place[Front+1].term;
      assign term = (place - Terms) % 2 == 0 ? differs ^ g_place[Front+2].term
          : (differs & g_place[Front+2].term | ~differs & g_place[Front].term) << 1;
    end
  end

  logic [Bits-1:0] halves, passes, carries;

  always_comb begin
    halves = g_place[Places-2].term ^ g_place[Places-1].term;
    // Into each bit: whether the bits just below it pass a carry on, and if not, which they make.
    passes = halves << 1;
    carries = g_place[Places-1].term << 1 | Bits'(carry_i);
    for (int span = 1; span < Bits; span = span * 2) begin
      carries = passes & (carries << span) | ~passes & carries;
      passes  = passes & (passes << span);
    end
    sum_o = halves ^ carries;
  end

endmodule
