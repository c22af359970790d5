// Each read and write gets one stable answer, and none comes early. A write is done once at most, before its answer.
module fairlane_prove_axi_lite (
    input logic        clk_i,
    input logic        awvalid_i,
    input logic [ 3:0] awaddr_i,
    input logic        wvalid_i,
    input logic [31:0] wdata_i,
    input logic [ 3:0] wstrb_i,
    input logic        bready_i,
    input logic        arvalid_i,
    input logic [ 3:0] araddr_i,
    input logic        rready_i,
    input logic        is_busy_i,
    input logic        write_hits_i,
    input logic [31:0] read_data_i,
    input logic        read_hits_i
);

  logic rst_ni, awready_o, wready_o, bvalid_o, arready_o, rvalid_o, write_o, is_written_q;
  logic [1:0] bresp_o, rresp_o, addresses_q, data_q, reads_q, unanswered_q;
  logic [31:0] rdata_o, unused_data;
  logic [3:0] unused_written, unused_read;

  fairlane_reset u_reset (.clk_i, .rst_no(rst_ni));
  fairlane_axi_lite #(.AddressBits(4)) u_subordinate (
      .*,
      .write_address_o(unused_written),
      .write_data_o   (unused_data),
      .read_address_o (unused_read)
  );
  fairlane_stable #(.Bits(2)) u_b (.*, .valid_i(bvalid_o), .ready_i(bready_i), .data_i(bresp_o));
  fairlane_stable #(.Bits(34)) u_r (.*, .valid_i(rvalid_o), .ready_i(rready_i), .data_i({rresp_o, rdata_o}));

  always_ff @(posedge clk_i) begin
    addresses_q <= addresses_q + 2'(awvalid_i && awready_o) - 2'(bvalid_o && bready_i);
    data_q <= data_q + 2'(wvalid_i && wready_o) - 2'(bvalid_o && bready_i);
    reads_q <= reads_q + 2'(arvalid_i && arready_o) - 2'(rvalid_o && rready_i);
    is_written_q <= write_o || is_written_q && !(bvalid_o && bready_i);
    unanswered_q <= addresses_q != '0 && data_q != '0 && !bvalid_o ? unanswered_q + 2'(!is_busy_i) : '0;
    if (!rst_ni) {addresses_q, data_q, reads_q, is_written_q, unanswered_q} <= '0;
  end

  always_comb begin
    if (rst_ni) begin
      assert (!(bvalid_o || write_o) || addresses_q != '0 && data_q != '0);
      assert (!(write_o && is_written_q) && (!bvalid_o || bresp_o != '0 || is_written_q));
      assert (unanswered_q <= 2'd2 && reads_q <= 2'd1 && (!rvalid_o || reads_q == 2'd1));
    end
  end

endmodule
