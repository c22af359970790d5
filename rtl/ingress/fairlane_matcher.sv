// Finds a packet's queue: that of the first enabled rule that its headers match. One packet a cycle, two cycles later.
//
// The headers come parsed. An IPv4 address is in the low 32 bits, so its prefixes count from 96. The payload rides along.
module fairlane_matcher #(
    parameter  int unsigned Rules         = 8,
    parameter  int unsigned Queues        = 8,
    // A packet whose rule names a queue that is not there is unmatched.
    parameter  int unsigned RuleQueueBits = 10,
    parameter  int unsigned PayloadBits   = 32,
    localparam int unsigned QueueBits     = $clog2(Queues)
) (
    input logic clk_i,
    input logic rst_ni,

    // Each has a word for each rule, as in the register map.
    input logic [          Rules-1:0] rule_enabled_i,
    input logic [Rules*RuleQueueBits-1:0] rule_queue_i,
    input logic [        Rules*6-1:0] rule_needs_i,
    input logic [       Rules*48-1:0] rule_dst_mac_i,
    input logic [       Rules*12-1:0] rule_vlan_i,
    input logic [        Rules*8-1:0] rule_proto_i,
    input logic [      Rules*128-1:0] rule_src_i,
    input logic [        Rules*8-1:0] rule_src_prefix_i,
    input logic [      Rules*128-1:0] rule_dst_i,
    input logic [        Rules*8-1:0] rule_dst_prefix_i,
    input logic [       Rules*32-1:0] rule_src_ports_i,
    input logic [       Rules*32-1:0] rule_dst_ports_i,

    input  logic                   packet_valid_i,
    output logic                   packet_ready_o,
    input  logic [           47:0] packet_dst_mac_i,
    input  logic                   packet_has_vlan_i,
    input  logic [           11:0] packet_vlan_i,
    input  logic                   packet_is_ipv4_i,
    input  logic                   packet_is_ipv6_i,
    input  logic [            7:0] packet_proto_i,
    input  logic [          127:0] packet_src_i,
    input  logic [          127:0] packet_dst_i,
    input  logic                   packet_has_ports_i,
    input  logic [           15:0] packet_src_port_i,
    input  logic [           15:0] packet_dst_port_i,
    input  logic [PayloadBits-1:0] packet_payload_i,

    output logic                   match_valid_o,
    input  logic                   match_ready_i,
    output logic                   match_found_o,
    output logic [  QueueBits-1:0] match_queue_o,
    output logic [PayloadBits-1:0] match_payload_o
);

  localparam int unsigned RuleBits = Rules > 1 ? $clog2(Rules) : 1;

  if (Rules < 1 || Queues < 2) begin : g_bad_size
    $error("Rules must be 1 or more, and Queues 2 or more");
  end

  function automatic logic is_in_network(input logic [127:0] address, network, input logic [7:0] prefix);
    is_in_network = ((address ^ network) & ~({128{1'b1}} >> prefix)) == '0;
  endfunction

  function automatic logic is_in_range(input logic [15:0] port, input logic [31:0] range);
    is_in_range = port >= range[15:0] && port <= range[31:16];
  endfunction

  logic [Rules-1:0] hits_d, hits_q;
  logic [PayloadBits-1:0] payload_q;
  logic has_packet_q, moves, found;
  logic [RuleBits-1:0] first;
  logic [RuleQueueBits-1:0] queue;

  for (genvar rule = 0; rule < Rules; rule++) begin : g_rule
    logic [5:0] has;
    assign has = {
      packet_has_ports_i && is_in_range(packet_src_port_i, rule_src_ports_i[rule*32+:32])
          && is_in_range(packet_dst_port_i, rule_dst_ports_i[rule*32+:32]),
      (packet_is_ipv4_i || packet_is_ipv6_i) && packet_proto_i == rule_proto_i[rule*8+:8],
      packet_is_ipv6_i,
      packet_is_ipv4_i,
      packet_has_vlan_i && packet_vlan_i == rule_vlan_i[rule*12+:12],
      packet_dst_mac_i == rule_dst_mac_i[rule*48+:48]
    };
    assign hits_d[rule] = rule_enabled_i[rule] && (rule_needs_i[rule*6+:6] & ~has) == '0
        && is_in_network(packet_src_i, rule_src_i[rule*128+:128], rule_src_prefix_i[rule*8+:8])
        && is_in_network(packet_dst_i, rule_dst_i[rule*128+:128], rule_dst_prefix_i[rule*8+:8]);
  end

  fairlane_first #(.Size(Rules)) u_first (.set_i(hits_q), .found_o(found), .index_o(first));
  fairlane_select #(.Words(Rules), .Bits(RuleQueueBits)) u_queue (.words_i(rule_queue_i), .index_i(first), .word_o(queue));

  assign moves = !match_valid_o || match_ready_i;
  assign packet_ready_o = !has_packet_q || moves;

  always_ff @(posedge clk_i) begin
    // A rule that is disabled under a stalled packet may be about to name another queue.
    hits_q <= hits_q & rule_enabled_i;
    if (packet_ready_o) {has_packet_q, hits_q, payload_q} <= {packet_valid_i, hits_d, packet_payload_i};
    if (moves) begin
      {match_valid_o, match_queue_o, match_payload_o} <= {has_packet_q, queue[QueueBits-1:0], payload_q};
      match_found_o <= found && {1'b0, queue} < (RuleQueueBits + 1)'(Queues);
    end
    if (!rst_ni) {has_packet_q, match_valid_o} <= '0;
  end

endmodule
