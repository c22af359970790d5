// Made from crates/rtl/src/map.rs: change that, and not this.
//
// The register file. After a write to a queue's weight, stride or floor it says which queue has changed, and the write is
// answered once that has been taken.
module fairlane_registers #(
    parameter int unsigned Queues   = 8,
    parameter int unsigned Rules    = 8,
    parameter int unsigned Limiters = 8
) (
    input logic clk_i,
    input logic rst_ni,

    input logic awvalid_i,
    output logic awready_o,
    input logic [19:0] awaddr_i,
    input logic wvalid_i,
    output logic wready_o,
    input logic [31:0] wdata_i,
    input logic [3:0] wstrb_i,
    output logic bvalid_o,
    input logic bready_i,
    output logic [1:0] bresp_o,
    input logic arvalid_i,
    output logic arready_o,
    input logic [19:0] araddr_i,
    output logic rvalid_o,
    input logic rready_i,
    output logic [31:0] rdata_o,
    output logic [1:0] rresp_o,

    output logic changed_valid_o,
    input logic changed_ready_i,
    output logic [$clog2(Queues)-1:0] changed_queue_o,
    input logic [1:0] built_policy_i,
    input logic [15:0] built_queues_i,
    input logic [15:0] built_rules_i,
    input logic [15:0] built_limiters_i,
    input logic [15:0] built_cores_i,
    input logic [15:0] built_depth_i,
    input logic [15:0] built_beat_bytes_i,
    output logic [6:0] cores_o,
    output logic [31:0] catch_up_o,
    input logic unmatched_add_i,
    output logic [Queues*16-1:0] queue_weight_o,
    output logic [Queues*16-1:0] queue_stride_o,
    output logic [Queues*7-1:0] queue_floor_o,
    output logic [Queues*16-1:0] queue_most_descriptors_o,
    output logic [Queues*24-1:0] queue_cycle_limit_o,
    output logic [Queues*32-1:0] queue_quantum_o,
    output logic [Queues*21-1:0] queue_fragment_o,
    input logic queue_offered_add_i,
    input logic [$clog2(Queues)-1:0] queue_offered_index_i,
    input logic queue_dropped_add_i,
    input logic [$clog2(Queues)-1:0] queue_dropped_index_i,
    input logic queue_completed_add_i,
    input logic [$clog2(Queues)-1:0] queue_completed_index_i,
    input logic queue_killed_add_i,
    input logic [$clog2(Queues)-1:0] queue_killed_index_i,
    input logic queue_core_cycles_add_i,
    input logic [$clog2(Queues)-1:0] queue_core_cycles_index_i,
    input logic [23:0] queue_core_cycles_amount_i,
    input logic queue_egress_bytes_add_i,
    input logic [$clog2(Queues)-1:0] queue_egress_bytes_index_i,
    input logic [20:0] queue_egress_bytes_amount_i,
    output logic [Rules*1-1:0] rule_enabled_o,
    output logic [Rules*10-1:0] rule_queue_o,
    output logic [Rules*6-1:0] rule_needs_o,
    output logic [Rules*48-1:0] rule_dst_mac_o,
    output logic [Rules*12-1:0] rule_vlan_o,
    output logic [Rules*8-1:0] rule_proto_o,
    output logic [Rules*128-1:0] rule_src_o,
    output logic [Rules*8-1:0] rule_src_prefix_o,
    output logic [Rules*128-1:0] rule_dst_o,
    output logic [Rules*8-1:0] rule_dst_prefix_o,
    output logic [Rules*32-1:0] rule_src_ports_o,
    output logic [Rules*32-1:0] rule_dst_ports_o,
    output logic [Limiters*48-1:0] limiter_period_o,
    output logic [Limiters*1-1:0] limiter_counts_requests_o,
    output logic [Limiters*32-1:0] limiter_burst_o
);

  if (Queues < 1 || Queues > 1024) begin : g_bad_queues
    $error("The map has room for 1 to 1024 Queues");
  end
  if (Rules < 1 || Rules > 2048) begin : g_bad_rules
    $error("The map has room for 1 to 2048 Rules");
  end
  if (Limiters < 1 || Limiters > 4096) begin : g_bad_limiters
    $error("The map has room for 1 to 4096 Limiters");
  end

  // The instances below take these by name.
  logic write_i;
  logic [19:0] write_address_i, read_address_i;
  logic [31:0] write_data_i;

  logic [39-1:0] write_hits;
  logic [39*33-1:0] answers;
  logic [32:0] answer;
  logic [$clog2(Queues)-1:0] queue;

  fairlane_axi_lite #(.AddressBits(19 + 1)) u_axi (
      .*,
      .is_busy_i(changed_valid_o),
      .write_o(write_i),
      .write_address_o(write_address_i),
      .write_data_o(write_data_i),
      .write_hits_i(|write_hits),
      .read_address_o(read_address_i),
      .read_data_i(answer[31:0]),
      .read_hits_i(answer[32])
  );

  always_comb begin
    answer = '0;
    for (int number = 0; number < 39; number++) answer = answer | answers[33*number+:33];
  end

  assign queue = write_address_i[$clog2('h80)+:$clog2(Queues)];

  always_ff @(posedge clk_i) begin
    if (changed_ready_i) changed_valid_o <= 1'b0;
    if (write_i) {changed_valid_o, changed_queue_o} <= {|write_hits[11+:3], queue};
    if (!rst_ni) changed_valid_o <= 1'b0;
  end

  assign write_hits[0] = 1'b0;
  fairlane_readable #(
      .AddressBits(20), .Address('h0), .Spacing('h100), .Count(1), .Bits(32)
  ) u_read_version (.*, .values_i(32'd1), .answer_o(answers[0+:33]));

  assign write_hits[1] = 1'b0;
  fairlane_readable #(
      .AddressBits(20), .Address('h4), .Spacing('h100), .Count(1), .Bits(2)
  ) u_read_built_policy (.*, .values_i(built_policy_i), .answer_o(answers[33+:33]));

  assign write_hits[2] = 1'b0;
  fairlane_readable #(
      .AddressBits(20), .Address('h8), .Spacing('h100), .Count(1), .Bits(16)
  ) u_read_built_queues (.*, .values_i(built_queues_i), .answer_o(answers[66+:33]));

  assign write_hits[3] = 1'b0;
  fairlane_readable #(
      .AddressBits(20), .Address('hc), .Spacing('h100), .Count(1), .Bits(16)
  ) u_read_built_rules (.*, .values_i(built_rules_i), .answer_o(answers[99+:33]));

  assign write_hits[4] = 1'b0;
  fairlane_readable #(
      .AddressBits(20), .Address('h10), .Spacing('h100), .Count(1), .Bits(16)
  ) u_read_built_limiters (.*, .values_i(built_limiters_i), .answer_o(answers[132+:33]));

  assign write_hits[5] = 1'b0;
  fairlane_readable #(
      .AddressBits(20), .Address('h14), .Spacing('h100), .Count(1), .Bits(16)
  ) u_read_built_cores (.*, .values_i(built_cores_i), .answer_o(answers[165+:33]));

  assign write_hits[6] = 1'b0;
  fairlane_readable #(
      .AddressBits(20), .Address('h18), .Spacing('h100), .Count(1), .Bits(16)
  ) u_read_built_depth (.*, .values_i(built_depth_i), .answer_o(answers[198+:33]));

  assign write_hits[7] = 1'b0;
  fairlane_readable #(
      .AddressBits(20), .Address('h1c), .Spacing('h100), .Count(1), .Bits(16)
  ) u_read_built_beat_bytes (.*, .values_i(built_beat_bytes_i), .answer_o(answers[231+:33]));

  fairlane_writable #(
      .AddressBits(20), .Address('h20), .Spacing('h100), .Count(1), .Bits(7), .Reset(7'd0)
  ) u_cores (.*, .hits_o(write_hits[8]), .values_o(cores_o));
  fairlane_readable #(
      .AddressBits(20), .Address('h20), .Spacing('h100), .Count(1), .Bits(7)
  ) u_read_cores (.*, .values_i(cores_o), .answer_o(answers[264+:33]));

  fairlane_writable #(
      .AddressBits(20), .Address('h24), .Spacing('h100), .Count(1), .Bits(32), .Reset(32'd0)
  ) u_catch_up (.*, .hits_o(write_hits[9]), .values_o(catch_up_o));
  fairlane_readable #(
      .AddressBits(20), .Address('h24), .Spacing('h100), .Count(1), .Bits(32)
  ) u_read_catch_up (.*, .values_i(catch_up_o), .answer_o(answers[297+:33]));

  assign write_hits[10] = 1'b0;
  logic [47:0] unmatched;
  fairlane_counter #(.Count(1), .Bits(48), .AmountBits(1)) u_unmatched (
      .*,
      .add_i(unmatched_add_i),
      .index_i(1'b0),
      .amount_i(1'b1),
      .values_o(unmatched)
  );
  fairlane_readable #(
      .AddressBits(20), .Address('h40), .Spacing('h100), .Count(1), .Bits(48)
  ) u_read_unmatched (.*, .values_i(unmatched), .answer_o(answers[330+:33]));

  fairlane_writable #(
      .AddressBits(20), .Address('h20000), .Spacing('h80), .Count(Queues), .Bits(16), .Reset(16'd1)
  ) u_queue_weight (.*, .hits_o(write_hits[11]), .values_o(queue_weight_o));
  fairlane_readable #(
      .AddressBits(20), .Address('h20000), .Spacing('h80), .Count(Queues), .Bits(16)
  ) u_read_queue_weight (.*, .values_i(queue_weight_o), .answer_o(answers[363+:33]));

  fairlane_writable #(
      .AddressBits(20), .Address('h20004), .Spacing('h80), .Count(Queues), .Bits(16), .Reset(16'd65535)
  ) u_queue_stride (.*, .hits_o(write_hits[12]), .values_o(queue_stride_o));
  fairlane_readable #(
      .AddressBits(20), .Address('h20004), .Spacing('h80), .Count(Queues), .Bits(16)
  ) u_read_queue_stride (.*, .values_i(queue_stride_o), .answer_o(answers[396+:33]));

  fairlane_writable #(
      .AddressBits(20), .Address('h20008), .Spacing('h80), .Count(Queues), .Bits(7), .Reset(7'd0)
  ) u_queue_floor (.*, .hits_o(write_hits[13]), .values_o(queue_floor_o));
  fairlane_readable #(
      .AddressBits(20), .Address('h20008), .Spacing('h80), .Count(Queues), .Bits(7)
  ) u_read_queue_floor (.*, .values_i(queue_floor_o), .answer_o(answers[429+:33]));

  fairlane_writable #(
      .AddressBits(20), .Address('h2000c), .Spacing('h80), .Count(Queues), .Bits(16), .Reset(16'd65535)
  ) u_queue_most_descriptors (.*, .hits_o(write_hits[14]), .values_o(queue_most_descriptors_o));
  fairlane_readable #(
      .AddressBits(20), .Address('h2000c), .Spacing('h80), .Count(Queues), .Bits(16)
  ) u_read_queue_most_descriptors (.*, .values_i(queue_most_descriptors_o), .answer_o(answers[462+:33]));

  fairlane_writable #(
      .AddressBits(20), .Address('h20010), .Spacing('h80), .Count(Queues), .Bits(24), .Reset(24'd1000000)
  ) u_queue_cycle_limit (.*, .hits_o(write_hits[15]), .values_o(queue_cycle_limit_o));
  fairlane_readable #(
      .AddressBits(20), .Address('h20010), .Spacing('h80), .Count(Queues), .Bits(24)
  ) u_read_queue_cycle_limit (.*, .values_i(queue_cycle_limit_o), .answer_o(answers[495+:33]));

  fairlane_writable #(
      .AddressBits(20), .Address('h20014), .Spacing('h80), .Count(Queues), .Bits(32), .Reset(32'd131072)
  ) u_queue_quantum (.*, .hits_o(write_hits[16]), .values_o(queue_quantum_o));
  fairlane_readable #(
      .AddressBits(20), .Address('h20014), .Spacing('h80), .Count(Queues), .Bits(32)
  ) u_read_queue_quantum (.*, .values_i(queue_quantum_o), .answer_o(answers[528+:33]));

  fairlane_writable #(
      .AddressBits(20), .Address('h20018), .Spacing('h80), .Count(Queues), .Bits(21), .Reset(21'd512)
  ) u_queue_fragment (.*, .hits_o(write_hits[17]), .values_o(queue_fragment_o));
  fairlane_readable #(
      .AddressBits(20), .Address('h20018), .Spacing('h80), .Count(Queues), .Bits(21)
  ) u_read_queue_fragment (.*, .values_i(queue_fragment_o), .answer_o(answers[561+:33]));

  assign write_hits[18] = 1'b0;
  logic [Queues*48-1:0] queue_offered;
  fairlane_counter #(.Count(Queues), .Bits(48), .AmountBits(1)) u_queue_offered (
      .*,
      .add_i(queue_offered_add_i),
      .index_i(queue_offered_index_i),
      .amount_i(1'b1),
      .values_o(queue_offered)
  );
  fairlane_readable #(
      .AddressBits(20), .Address('h20040), .Spacing('h80), .Count(Queues), .Bits(48)
  ) u_read_queue_offered (.*, .values_i(queue_offered), .answer_o(answers[594+:33]));

  assign write_hits[19] = 1'b0;
  logic [Queues*48-1:0] queue_dropped;
  fairlane_counter #(.Count(Queues), .Bits(48), .AmountBits(1)) u_queue_dropped (
      .*,
      .add_i(queue_dropped_add_i),
      .index_i(queue_dropped_index_i),
      .amount_i(1'b1),
      .values_o(queue_dropped)
  );
  fairlane_readable #(
      .AddressBits(20), .Address('h20048), .Spacing('h80), .Count(Queues), .Bits(48)
  ) u_read_queue_dropped (.*, .values_i(queue_dropped), .answer_o(answers[627+:33]));

  assign write_hits[20] = 1'b0;
  logic [Queues*48-1:0] queue_completed;
  fairlane_counter #(.Count(Queues), .Bits(48), .AmountBits(1)) u_queue_completed (
      .*,
      .add_i(queue_completed_add_i),
      .index_i(queue_completed_index_i),
      .amount_i(1'b1),
      .values_o(queue_completed)
  );
  fairlane_readable #(
      .AddressBits(20), .Address('h20050), .Spacing('h80), .Count(Queues), .Bits(48)
  ) u_read_queue_completed (.*, .values_i(queue_completed), .answer_o(answers[660+:33]));

  assign write_hits[21] = 1'b0;
  logic [Queues*48-1:0] queue_killed;
  fairlane_counter #(.Count(Queues), .Bits(48), .AmountBits(1)) u_queue_killed (
      .*,
      .add_i(queue_killed_add_i),
      .index_i(queue_killed_index_i),
      .amount_i(1'b1),
      .values_o(queue_killed)
  );
  fairlane_readable #(
      .AddressBits(20), .Address('h20058), .Spacing('h80), .Count(Queues), .Bits(48)
  ) u_read_queue_killed (.*, .values_i(queue_killed), .answer_o(answers[693+:33]));

  assign write_hits[22] = 1'b0;
  logic [Queues*48-1:0] queue_core_cycles;
  fairlane_counter #(.Count(Queues), .Bits(48), .AmountBits(24)) u_queue_core_cycles (
      .*,
      .add_i(queue_core_cycles_add_i),
      .index_i(queue_core_cycles_index_i),
      .amount_i(queue_core_cycles_amount_i),
      .values_o(queue_core_cycles)
  );
  fairlane_readable #(
      .AddressBits(20), .Address('h20060), .Spacing('h80), .Count(Queues), .Bits(48)
  ) u_read_queue_core_cycles (.*, .values_i(queue_core_cycles), .answer_o(answers[726+:33]));

  assign write_hits[23] = 1'b0;
  logic [Queues*48-1:0] queue_egress_bytes;
  fairlane_counter #(.Count(Queues), .Bits(48), .AmountBits(21)) u_queue_egress_bytes (
      .*,
      .add_i(queue_egress_bytes_add_i),
      .index_i(queue_egress_bytes_index_i),
      .amount_i(queue_egress_bytes_amount_i),
      .values_o(queue_egress_bytes)
  );
  fairlane_readable #(
      .AddressBits(20), .Address('h20068), .Spacing('h80), .Count(Queues), .Bits(48)
  ) u_read_queue_egress_bytes (.*, .values_i(queue_egress_bytes), .answer_o(answers[759+:33]));

  fairlane_writable #(
      .AddressBits(20), .Address('h40000), .Spacing('h80), .Count(Rules), .Bits(1), .Reset(1'd0)
  ) u_rule_enabled (.*, .hits_o(write_hits[24]), .values_o(rule_enabled_o));
  fairlane_readable #(
      .AddressBits(20), .Address('h40000), .Spacing('h80), .Count(Rules), .Bits(1)
  ) u_read_rule_enabled (.*, .values_i(rule_enabled_o), .answer_o(answers[792+:33]));

  fairlane_writable #(
      .AddressBits(20), .Address('h40004), .Spacing('h80), .Count(Rules), .Bits(10), .Reset(10'd0)
  ) u_rule_queue (.*, .hits_o(write_hits[25]), .values_o(rule_queue_o));
  fairlane_readable #(
      .AddressBits(20), .Address('h40004), .Spacing('h80), .Count(Rules), .Bits(10)
  ) u_read_rule_queue (.*, .values_i(rule_queue_o), .answer_o(answers[825+:33]));

  fairlane_writable #(
      .AddressBits(20), .Address('h40008), .Spacing('h80), .Count(Rules), .Bits(6), .Reset(6'd0)
  ) u_rule_needs (.*, .hits_o(write_hits[26]), .values_o(rule_needs_o));
  fairlane_readable #(
      .AddressBits(20), .Address('h40008), .Spacing('h80), .Count(Rules), .Bits(6)
  ) u_read_rule_needs (.*, .values_i(rule_needs_o), .answer_o(answers[858+:33]));

  fairlane_writable #(
      .AddressBits(20), .Address('h4000c), .Spacing('h80), .Count(Rules), .Bits(48), .Reset(48'd0)
  ) u_rule_dst_mac (.*, .hits_o(write_hits[27]), .values_o(rule_dst_mac_o));
  fairlane_readable #(
      .AddressBits(20), .Address('h4000c), .Spacing('h80), .Count(Rules), .Bits(48)
  ) u_read_rule_dst_mac (.*, .values_i(rule_dst_mac_o), .answer_o(answers[891+:33]));

  fairlane_writable #(
      .AddressBits(20), .Address('h40014), .Spacing('h80), .Count(Rules), .Bits(12), .Reset(12'd0)
  ) u_rule_vlan (.*, .hits_o(write_hits[28]), .values_o(rule_vlan_o));
  fairlane_readable #(
      .AddressBits(20), .Address('h40014), .Spacing('h80), .Count(Rules), .Bits(12)
  ) u_read_rule_vlan (.*, .values_i(rule_vlan_o), .answer_o(answers[924+:33]));

  fairlane_writable #(
      .AddressBits(20), .Address('h40018), .Spacing('h80), .Count(Rules), .Bits(8), .Reset(8'd0)
  ) u_rule_proto (.*, .hits_o(write_hits[29]), .values_o(rule_proto_o));
  fairlane_readable #(
      .AddressBits(20), .Address('h40018), .Spacing('h80), .Count(Rules), .Bits(8)
  ) u_read_rule_proto (.*, .values_i(rule_proto_o), .answer_o(answers[957+:33]));

  fairlane_writable #(
      .AddressBits(20), .Address('h4001c), .Spacing('h80), .Count(Rules), .Bits(128), .Reset(128'd0)
  ) u_rule_src (.*, .hits_o(write_hits[30]), .values_o(rule_src_o));
  fairlane_readable #(
      .AddressBits(20), .Address('h4001c), .Spacing('h80), .Count(Rules), .Bits(128)
  ) u_read_rule_src (.*, .values_i(rule_src_o), .answer_o(answers[990+:33]));

  fairlane_writable #(
      .AddressBits(20), .Address('h4002c), .Spacing('h80), .Count(Rules), .Bits(8), .Reset(8'd0)
  ) u_rule_src_prefix (.*, .hits_o(write_hits[31]), .values_o(rule_src_prefix_o));
  fairlane_readable #(
      .AddressBits(20), .Address('h4002c), .Spacing('h80), .Count(Rules), .Bits(8)
  ) u_read_rule_src_prefix (.*, .values_i(rule_src_prefix_o), .answer_o(answers[1023+:33]));

  fairlane_writable #(
      .AddressBits(20), .Address('h40030), .Spacing('h80), .Count(Rules), .Bits(128), .Reset(128'd0)
  ) u_rule_dst (.*, .hits_o(write_hits[32]), .values_o(rule_dst_o));
  fairlane_readable #(
      .AddressBits(20), .Address('h40030), .Spacing('h80), .Count(Rules), .Bits(128)
  ) u_read_rule_dst (.*, .values_i(rule_dst_o), .answer_o(answers[1056+:33]));

  fairlane_writable #(
      .AddressBits(20), .Address('h40040), .Spacing('h80), .Count(Rules), .Bits(8), .Reset(8'd0)
  ) u_rule_dst_prefix (.*, .hits_o(write_hits[33]), .values_o(rule_dst_prefix_o));
  fairlane_readable #(
      .AddressBits(20), .Address('h40040), .Spacing('h80), .Count(Rules), .Bits(8)
  ) u_read_rule_dst_prefix (.*, .values_i(rule_dst_prefix_o), .answer_o(answers[1089+:33]));

  fairlane_writable #(
      .AddressBits(20), .Address('h40044), .Spacing('h80), .Count(Rules), .Bits(32), .Reset(32'd0)
  ) u_rule_src_ports (.*, .hits_o(write_hits[34]), .values_o(rule_src_ports_o));
  fairlane_readable #(
      .AddressBits(20), .Address('h40044), .Spacing('h80), .Count(Rules), .Bits(32)
  ) u_read_rule_src_ports (.*, .values_i(rule_src_ports_o), .answer_o(answers[1122+:33]));

  fairlane_writable #(
      .AddressBits(20), .Address('h40048), .Spacing('h80), .Count(Rules), .Bits(32), .Reset(32'd0)
  ) u_rule_dst_ports (.*, .hits_o(write_hits[35]), .values_o(rule_dst_ports_o));
  fairlane_readable #(
      .AddressBits(20), .Address('h40048), .Spacing('h80), .Count(Rules), .Bits(32)
  ) u_read_rule_dst_ports (.*, .values_i(rule_dst_ports_o), .answer_o(answers[1155+:33]));

  fairlane_writable #(
      .AddressBits(20), .Address('h80000), .Spacing('h20), .Count(Limiters), .Bits(48), .Reset(48'd0)
  ) u_limiter_period (.*, .hits_o(write_hits[36]), .values_o(limiter_period_o));
  fairlane_readable #(
      .AddressBits(20), .Address('h80000), .Spacing('h20), .Count(Limiters), .Bits(48)
  ) u_read_limiter_period (.*, .values_i(limiter_period_o), .answer_o(answers[1188+:33]));

  fairlane_writable #(
      .AddressBits(20), .Address('h80008), .Spacing('h20), .Count(Limiters), .Bits(1), .Reset(1'd0)
  ) u_limiter_counts_requests (.*, .hits_o(write_hits[37]), .values_o(limiter_counts_requests_o));
  fairlane_readable #(
      .AddressBits(20), .Address('h80008), .Spacing('h20), .Count(Limiters), .Bits(1)
  ) u_read_limiter_counts_requests (.*, .values_i(limiter_counts_requests_o), .answer_o(answers[1221+:33]));

  fairlane_writable #(
      .AddressBits(20), .Address('h8000c), .Spacing('h20), .Count(Limiters), .Bits(32), .Reset(32'd0)
  ) u_limiter_burst (.*, .hits_o(write_hits[38]), .values_o(limiter_burst_o));
  fairlane_readable #(
      .AddressBits(20), .Address('h8000c), .Spacing('h20), .Count(Limiters), .Bits(32)
  ) u_read_limiter_burst (.*, .values_i(limiter_burst_o), .answer_o(answers[1254+:33]));

endmodule
