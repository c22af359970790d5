// Finds an address in one register of the map: `Count` copies, `Spacing` bytes apart, of as many words as `Bits` take.
// `Spacing` is a power of two. Combinational.
module fairlane_window #(
    parameter  int unsigned AddressBits = 20,
    parameter  int unsigned Address     = 0,
    parameter  int unsigned Spacing     = 256,
    parameter  int unsigned Count       = 1,
    parameter  int unsigned Bits        = 32,
    localparam int unsigned Words       = (Bits + 31) / 32,
    localparam int unsigned IndexBits   = Count > 1 ? $clog2(Count) : 1,
    localparam int unsigned WordBits    = Words > 1 ? $clog2(Words) : 1
) (
    input  logic [AddressBits-1:0] address_i,
    output logic                   hits_o,
    output logic [  IndexBits-1:0] index_o,
    output logic [   WordBits-1:0] word_o
);

  localparam int unsigned SpacingBits = $clog2(Spacing);

  logic [AddressBits-1:0] offset;

  assign offset = address_i - AddressBits'(Address);
  assign hits_o = offset >> SpacingBits < AddressBits'(Count) && offset[SpacingBits-1:0] < SpacingBits'(4 * Words)
      && offset[1:0] == '0;
  assign {index_o, word_o} = {offset[SpacingBits+:IndexBits], offset[2+:WordBits]};

endmodule
