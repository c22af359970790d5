// Answers reads of one register of the map. It gives zeros for another's address, so that all answers can be ORed.
module fairlane_readable #(
    parameter int unsigned AddressBits = 20,
    parameter int unsigned Address     = 0,
    parameter int unsigned Spacing     = 256,
    parameter int unsigned Count       = 1,
    parameter int unsigned Bits        = 32
) (
    input  logic [ Count*Bits-1:0] values_i,
    input  logic [AddressBits-1:0] read_address_i,
    // {hits, data}
    output logic [           32:0] answer_o
);

  localparam int unsigned Words = (Bits + 31) / 32;

  logic hits;
  logic [(Count > 1 ? $clog2(Count) : 1)-1:0] index;
  logic [(Words > 1 ? $clog2(Words) : 1)-1:0] word;
  logic [Bits-1:0] value;
  logic [31:0] data;

  fairlane_window #(.AddressBits(AddressBits), .Address(Address), .Spacing(Spacing), .Count(Count), .Bits(Bits)) u_window (
      .address_i(read_address_i),
      .hits_o   (hits),
      .index_o  (index),
      .word_o   (word)
  );
  fairlane_select #(.Words(Count), .Bits(Bits)) u_value (.words_i(values_i), .index_i(index), .word_o(value));
  fairlane_select #(.Words(Words), .Bits(32)) u_word (.words_i((32 * Words)'(value)), .index_i(word), .word_o(data));

  assign answer_o = hits ? {1'b1, data} : '0;

endmodule
