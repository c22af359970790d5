// A word for each queue, in flip-flops, which is read and rewritten at one index in one cycle. All are visible.
module fairlane_table #(
    parameter  int unsigned            Words     = 8,
    parameter  int unsigned            Bits      = 8,
    parameter  logic        [Bits-1:0] Reset     = 0,
    localparam int unsigned            IndexBits = Words > 1 ? $clog2(Words) : 1
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic [ IndexBits-1:0] index_i,
    output logic [      Bits-1:0] word_o,
    input  logic                  write_i,
    input  logic [      Bits-1:0] word_i,
    output logic [Words*Bits-1:0] words_o
);

  for (genvar index = 0; index < Words; index++) begin : g_word
    always_ff @(posedge clk_i) begin
      if (!rst_ni) words_o[index*Bits+:Bits] <= Reset;
      else if (write_i && index_i == IndexBits'(index)) words_o[index*Bits+:Bits] <= word_i;
    end
  end

  fairlane_select #(.Words(Words), .Bits(Bits)) u_select (.words_i(words_o), .index_i, .word_o);

endmodule
