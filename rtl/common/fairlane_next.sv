// The first member of a set after a given index, in circular order, so that index itself comes last. Combinational.
module fairlane_next #(
    parameter  int unsigned Size      = 8,
    localparam int unsigned IndexBits = $clog2(Size)
) (
    input  logic [     Size-1:0] set_i,
    input  logic [IndexBits-1:0] after_i,
    output logic                 found_o,
    output logic [IndexBits-1:0] index_o
);

  logic has_later;
  logic [IndexBits-1:0] later, lowest;
  logic [Size-1:0] is_later;

  // Yosys 0.23 would take an operator just before a cast for a part of its width.
  assign is_later = ~(Size'(1)) << after_i;
  fairlane_first #(.Size(Size)) u_later (.set_i(set_i & is_later), .found_o(has_later), .index_o(later));
  fairlane_first #(.Size(Size)) u_lowest (.set_i, .found_o, .index_o(lowest));
  assign index_o = has_later ? later : lowest;

endmodule
