// Whether a queue holds its weight's part of a capacity, rounded up, and any spare one:
// held >= ceil(capacity * weight / total) + spare.
//
// Both sides are multiplied by `total`, so there is no division. Combinational.
module fairlane_quota #(
    parameter int unsigned CountBits  = 7,
    parameter int unsigned WeightBits = 16,
    parameter int unsigned TotalBits  = 23
) (
    input  logic [ CountBits-1:0] held_i,
    input  logic [ CountBits-1:0] capacity_i,
    input  logic [WeightBits-1:0] weight_i,
    input  logic [ TotalBits-1:0] total_i,
    input  logic                  spare_i,
    output logic                  is_reached_o
);

  localparam int unsigned Bits = CountBits + TotalBits;

  logic [Bits-1:0] used, allowed;
  logic is_below;

  fairlane_product #(.WideBits(TotalBits), .NarrowBits(CountBits)) u_used (
      .wide_i   (total_i),
      .narrow_i (held_i),
      .addend_i (TotalBits'(0)),
      .product_o(used)
  );
  fairlane_product #(.WideBits(TotalBits), .NarrowBits(CountBits)) u_allowed (
      .wide_i   (TotalBits'(weight_i)),
      .narrow_i (capacity_i),
      .addend_i (spare_i ? total_i : TotalBits'(0)),
      .product_o(allowed)
  );
  fairlane_less #(.Bits(Bits)) u_less (.one_i(used), .other_i(allowed), .is_less_o(is_below));
  assign is_reached_o = !is_below;

endmodule
