// The lowest member of a set, in a depth that is the logarithm of its size. Combinational.
module fairlane_first #(
    parameter  int unsigned Size      = 8,
    localparam int unsigned IndexBits = Size > 1 ? $clog2(Size) : 1
) (
    input  logic [     Size-1:0] set_i,
    output logic                 found_o,
    output logic [IndexBits-1:0] index_o
);

  localparam int unsigned Leaves = 1 << IndexBits;

  // A heap: node n has the children 2n and 2n + 1.
  for (genvar node = 2 * Leaves - 1; node > 0; node--) begin : g_node
    logic found;
    logic [IndexBits-1:0] index;
    if (node >= Leaves + Size) begin : g_spare
      assign {found, index} = '0;
    end else if (node >= Leaves) begin : g_leaf
      assign {found, index} = {set_i[node-Leaves], IndexBits'(node - Leaves)};
    end else begin : g_inner
      assign found = g_node[2*node].found || g_node[2*node+1].found;
      assign index = g_node[2*node].found ? g_node[2*node].index : g_node[2*node+1].index;
    end
  end

  assign {found_o, index_o} = {g_node[1].found, g_node[1].index};

endmodule
