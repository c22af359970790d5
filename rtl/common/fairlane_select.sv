// One word of many, through a tree of multiplexers. An index past the last word gives zero. Combinational.
module fairlane_select #(
    parameter  int unsigned Words     = 8,
    parameter  int unsigned Bits      = 8,
    localparam int unsigned IndexBits = Words > 1 ? $clog2(Words) : 1
) (
    input  logic [Words*Bits-1:0] words_i,
    input  logic [ IndexBits-1:0] index_i,
    output logic [      Bits-1:0] word_o
);

  for (genvar level = 0; level <= IndexBits; level++) begin : g_level
    localparam int unsigned Width = Bits << (IndexBits - level);
    logic [Width-1:0] words;
    if (level == 0) begin : g_all
      assign words = Width'(words_i);
    end else begin : g_half
      assign words = index_i[IndexBits-level] ? g_level[level-1].words[Width+:Width] : g_level[level-1].words[0+:Width];
    end
  end

  assign word_o = g_level[IndexBits].words;

endmodule
