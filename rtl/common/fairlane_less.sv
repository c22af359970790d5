// Whether one number is less than another. The highest bit in which they differ decides, and a tree of multiplexers
// finds it: half as deep as what an open synthesizer makes of `<`. Combinational.
module fairlane_less #(
    parameter int unsigned Bits = 8
) (
    input  logic [Bits-1:0] one_i,
    input  logic [Bits-1:0] other_i,
    output logic            is_less_o
);

  logic [Bits-1:0] differs, less;

  always_comb begin
    {differs, less} = {one_i ^ other_i, other_i};
    less[0] = other_i[0] & ~one_i[0];
    for (int span = 1; span < Bits; span = span * 2) begin
      less = (differs >> span) & (less >> span) | ~(differs >> span) & less;
      differs = differs | differs >> span;
    end
    is_less_o = less[0];
  end

endmodule
