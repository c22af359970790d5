// Packets leave the matcher once each, in order, with a stable handshake. Their payloads count them.
module fairlane_prove_matcher (
    input logic        clk_i,
    input logic        packet_valid_i,
    input logic        packet_is_ipv4_i,
    input logic [ 1:0] rule_enabled_i,
    input logic [ 1:0] rule_queue_i,
    input logic [11:0] rule_needs_i,
    input logic        match_ready_i
);

  logic rst_ni, packet_ready_o, match_valid_o, match_found_o, match_queue_o, was_stuck_q;
  logic [1:0] match_payload_o, entered_q, left_q;

  fairlane_reset u_reset (.clk_i, .rst_no(rst_ni));
  fairlane_matcher #(.Rules(2), .Queues(2), .RuleQueueBits(1), .PayloadBits(2)) u_matcher (
      .*,
      .rule_dst_mac_i    (96'd0),
      .rule_vlan_i       (24'd0),
      .rule_proto_i      (16'd0),
      .rule_src_i        (256'd0),
      .rule_src_prefix_i (16'd0),
      .rule_dst_i        (256'd0),
      .rule_dst_prefix_i (16'd0),
      .rule_src_ports_i  (64'd0),
      .rule_dst_ports_i  (64'd0),
      .packet_dst_mac_i  (48'd0),
      .packet_has_vlan_i (1'b0),
      .packet_vlan_i     (12'd0),
      .packet_is_ipv6_i  (1'b0),
      .packet_proto_i    (8'd0),
      .packet_src_i      (128'd0),
      .packet_dst_i      (128'd0),
      .packet_has_ports_i(1'b0),
      .packet_src_port_i (16'd0),
      .packet_dst_port_i (16'd0),
      .packet_payload_i  (entered_q)
  );
  fairlane_stable #(.Bits(2)) u_match (
      .*,
      .valid_i(match_valid_o),
      .ready_i(match_ready_i),
      .data_i ({match_found_o, match_queue_o})
  );

  always_ff @(posedge clk_i) begin
    entered_q <= rst_ni ? entered_q + 2'(packet_valid_i && packet_ready_o) : '0;
    left_q <= rst_ni ? left_q + 2'(match_valid_o && match_ready_i) : '0;
    was_stuck_q <= rst_ni && entered_q != left_q && !match_valid_o;
  end

  always_comb begin
    if (rst_ni) assert (match_valid_o ? match_payload_o == left_q && entered_q != left_q : !was_stuck_q);
  end

endmodule
