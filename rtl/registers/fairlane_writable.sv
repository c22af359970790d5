// Holds one register of the map that the host writes. Bits beyond its width are ignored.
module fairlane_writable #(
    parameter int unsigned            AddressBits = 20,
    parameter int unsigned            Address     = 0,
    parameter int unsigned            Spacing     = 256,
    parameter int unsigned            Count       = 1,
    parameter int unsigned            Bits        = 32,
    parameter logic        [Bits-1:0] Reset       = 0
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic                   write_i,
    input  logic [AddressBits-1:0] write_address_i,
    input  logic [           31:0] write_data_i,
    output logic                   hits_o,
    output logic [ Count*Bits-1:0] values_o
);

  localparam int unsigned Words = (Bits + 31) / 32;
  localparam int unsigned IndexBits = Count > 1 ? $clog2(Count) : 1;
  localparam int unsigned WordBits = Words > 1 ? $clog2(Words) : 1;

  logic [IndexBits-1:0] index;
  logic [WordBits-1:0] word;
  logic unused_data;

  assign unused_data = ^write_data_i;

  fairlane_window #(.AddressBits(AddressBits), .Address(Address), .Spacing(Spacing), .Count(Count), .Bits(Bits)) u_window (
      .address_i(write_address_i),
      .hits_o,
      .index_o  (index),
      .word_o   (word)
  );

  for (genvar copy = 0; copy < Count; copy++) begin : g_copy
    for (genvar low = 0; low < Bits; low += 32) begin : g_word
      localparam int unsigned Width = Bits - low < 32 ? Bits - low : 32;
      always_ff @(posedge clk_i) begin
        if (!rst_ni) values_o[copy*Bits+low+:Width] <= Reset[low+:Width];
        else if (write_i && hits_o && index == IndexBits'(copy) && word == WordBits'(low / 32)) begin
          values_o[copy*Bits+low+:Width] <= write_data_i[Width-1:0];
        end
      end
    end
  end

endmodule
