// Resets in the first cycle, and never again. Before it, flip-flops hold anything.
module fairlane_reset (
    input  logic clk_i,
    output logic rst_no
);

  initial rst_no = 1'b0;
  always @(posedge clk_i) rst_no <= 1'b1;

endmodule
