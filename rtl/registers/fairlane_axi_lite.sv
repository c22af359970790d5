// An AXI4-Lite subordinate, as reads and writes of whole words. One that reaches no register, or has part of a word's
// strobes, gets SLVERR and changes nothing. A write is answered once it has been taken.
module fairlane_axi_lite #(
    parameter int unsigned AddressBits = 20
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic                   awvalid_i,
    output logic                   awready_o,
    input  logic [AddressBits-1:0] awaddr_i,
    input  logic                   wvalid_i,
    output logic                   wready_o,
    input  logic [           31:0] wdata_i,
    input  logic [            3:0] wstrb_i,
    output logic                   bvalid_o,
    input  logic                   bready_i,
    output logic [            1:0] bresp_o,
    input  logic                   arvalid_i,
    output logic                   arready_o,
    input  logic [AddressBits-1:0] araddr_i,
    output logic                   rvalid_o,
    input  logic                   rready_i,
    output logic [           31:0] rdata_o,
    output logic [            1:0] rresp_o,

    // While this is high, no write is done or answered.
    input  logic                   is_busy_i,
    output logic                   write_o,
    output logic [AddressBits-1:0] write_address_o,
    output logic [           31:0] write_data_o,
    input  logic                   write_hits_i,
    output logic [AddressBits-1:0] read_address_o,
    input  logic [           31:0] read_data_i,
    input  logic                   read_hits_i
);

  localparam logic [1:0] Okay = 2'b00, SlvErr = 2'b10;

  logic has_address_q, has_data_q, is_whole_q, is_written_q, is_reading_q, writes;

  assign awready_o = !has_address_q;
  assign wready_o = !has_data_q;
  assign arready_o = !is_reading_q && !rvalid_o;
  assign writes = has_address_q && has_data_q && !is_written_q && !bvalid_o && !is_busy_i;
  assign write_o = writes && is_whole_q;

  always_ff @(posedge clk_i) begin
    if (awready_o) {has_address_q, write_address_o} <= {awvalid_i, awaddr_i};
    if (wready_o) {has_data_q, write_data_o, is_whole_q} <= {wvalid_i, wdata_i, &wstrb_i};
    if (bready_i) bvalid_o <= 1'b0;
    if (writes) begin
      {has_address_q, has_data_q, is_written_q} <= 3'b001;
      bresp_o <= is_whole_q && write_hits_i ? Okay : SlvErr;
    end
    if (is_written_q && !is_busy_i) {is_written_q, bvalid_o} <= 2'b01;

    is_reading_q <= arvalid_i && arready_o;
    if (arready_o) read_address_o <= araddr_i;
    if (rready_i) rvalid_o <= 1'b0;
    if (is_reading_q) {rvalid_o, rdata_o, rresp_o} <= {1'b1, read_data_i, read_hits_i ? Okay : SlvErr};

    if (!rst_ni) {has_address_q, has_data_q, is_written_q, bvalid_o, is_reading_q, rvalid_o} <= '0;
  end

endmodule
