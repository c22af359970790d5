// The entry with the lowest key, by a tournament. A tie goes to the lower position. Combinational.
//
// An entry is {key, tag}, and the tag only rides along. `Entries` is a power of two.
module fairlane_minimum #(
    parameter  int unsigned Entries   = 8,
    parameter  int unsigned KeyBits   = 8,
    parameter  int unsigned TagBits   = 3,
    localparam int unsigned EntryBits = KeyBits + TagBits
) (
    input  logic [Entries*EntryBits-1:0] entries_i,
    output logic [        EntryBits-1:0] entry_o
);

  // A heap: node n has the children 2n and 2n + 1.
  for (genvar node = 2 * Entries - 1; node > 0; node--) begin : g_node
    logic [EntryBits-1:0] entry;
    if (node >= Entries) begin : g_leaf
      assign entry = entries_i[(node-Entries)*EntryBits+:EntryBits];
    end else begin : g_match
      logic [EntryBits-1:0] left, right;
      logic is_right;
      assign {left, right} = {g_node[2*node].entry, g_node[2*node+1].entry};
      fairlane_less #(.Bits(KeyBits)) u_less (
          .one_i    (right[TagBits+:KeyBits]),
          .other_i  (left[TagBits+:KeyBits]),
          .is_less_o(is_right)
      );
      assign entry = is_right ? right : left;
    end
  end

  assign entry_o = g_node[1].entry;

endmodule
