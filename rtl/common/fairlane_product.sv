// Multiplies and adds, with a term for each bit of the narrow factor. The addend may come later than they. Combinational.
module fairlane_product #(
    parameter  int unsigned WideBits   = 16,
    parameter  int unsigned NarrowBits = 8,
    localparam int unsigned Bits       = WideBits + NarrowBits
) (
    input  logic [  WideBits-1:0] wide_i,
    input  logic [NarrowBits-1:0] narrow_i,
    input  logic [  WideBits-1:0] addend_i,
    output logic [      Bits-1:0] product_o
);

  logic [NarrowBits*Bits-1:0] terms;

  for (genvar power = 0; power < NarrowBits; power++) begin : g_term
    assign terms[power*Bits+:Bits] = narrow_i[power] ? Bits'(wide_i) << power : '0;
  end

  fairlane_sum #(.Terms(NarrowBits + 1), .Bits(Bits)) u_sum (
      .terms_i({Bits'(addend_i), terms}),
      .carry_i(1'b0),
      .sum_o  (product_o)
  );

endmodule
