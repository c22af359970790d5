// All the blocks, behind the register map of docs/registers.md.
//
// A packet's descriptor comes out once: as a job for a core, as a drop, or as unmatched. The core says when it is `done`,
// and is told to by `kill_o` at its tenant's cycle limit. Beside that way, lane n of the egress arbiter is queue n's, and
// each limiter holds one tenant to its `max` at one accelerator. The blocks explain their own ports.
module fairlane_top #(
    // 0 is rr, 1 wrr, 2 wlbvt and 3 fair.
    parameter  int unsigned Policy         = fairlane_pkg::Fair,
    // From 2 queues, and 1 of the others, up to what the map has room for.
    parameter  int unsigned Queues         = 8,
    parameter  int unsigned Rules          = 8,
    parameter  int unsigned Limiters       = 8,
    // Up to 127.
    parameter  int unsigned Cores          = 32,
    // Of each queue: a power of two, from 2 to 32,768.
    parameter  int unsigned Depth          = 16,
    parameter  int unsigned DescriptorBits = 32,
    // A power of two, from 2 to 32,768.
    parameter  int unsigned BeatBytes      = 64,
    localparam int unsigned QueueBits      = $clog2(Queues),
    localparam int unsigned CoreBits       = Cores > 1 ? $clog2(Cores) : 1,
    localparam int unsigned LimiterBits    = Limiters > 1 ? $clog2(Limiters) : 1,
    localparam int unsigned AddressBits    = fairlane_map_pkg::AddressBits,
    localparam int unsigned LengthBits     = fairlane_map_pkg::QueueFragmentBits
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

    input  logic                      packet_valid_i,
    output logic                      packet_ready_o,
    input  logic [              47:0] packet_dst_mac_i,
    input  logic                      packet_has_vlan_i,
    input  logic [              11:0] packet_vlan_i,
    input  logic                      packet_is_ipv4_i,
    input  logic                      packet_is_ipv6_i,
    input  logic [               7:0] packet_proto_i,
    input  logic [             127:0] packet_src_i,
    input  logic [             127:0] packet_dst_i,
    input  logic                      packet_has_ports_i,
    input  logic [              15:0] packet_src_port_i,
    input  logic [              15:0] packet_dst_port_i,
    input  logic [DescriptorBits-1:0] packet_payload_i,

    output logic                      unmatched_valid_o,
    input  logic                      unmatched_ready_i,
    output logic [DescriptorBits-1:0] unmatched_descriptor_o,

    output logic                      drop_valid_o,
    input  logic                      drop_ready_i,
    output logic [     QueueBits-1:0] drop_queue_o,
    output logic [DescriptorBits-1:0] drop_descriptor_o,

    // The core is idle, so `job_ready_i` must not wait for any `done`. While a job is not taken, packets for empty
    // queues wait, and so do writes of a weight, a stride or a floor.
    output logic                      job_valid_o,
    input  logic                      job_ready_i,
    output logic [      CoreBits-1:0] job_core_o,
    output logic [     QueueBits-1:0] job_queue_o,
    output logic [DescriptorBits-1:0] job_descriptor_o,

    output logic [   Cores-1:0] kill_o,
    input  logic                done_valid_i,
    output logic                done_ready_o,
    input  logic [CoreBits-1:0] done_core_i,

    input  logic [            Queues-1:0] length_valid_i,
    output logic [            Queues-1:0] length_ready_o,
    input  logic [ Queues*LengthBits-1:0] length_i,
    input  logic [            Queues-1:0] s_tvalid_i,
    output logic [            Queues-1:0] s_tready_o,
    input  logic [Queues*8*BeatBytes-1:0] s_tdata_i,
    input  logic [  Queues*BeatBytes-1:0] s_tkeep_i,
    input  logic [            Queues-1:0] s_tlast_i,
    output logic                          m_tvalid_o,
    input  logic                          m_tready_i,
    output logic [       8*BeatBytes-1:0] m_tdata_o,
    output logic [         BeatBytes-1:0] m_tkeep_o,
    output logic                          m_tlast_o,
    output logic [         QueueBits-1:0] m_tid_o,
    output logic                          m_tuser_o,

    input  logic [   Limiters-1:0] waiting_i,
    output logic [   Limiters-1:0] open_o,
    input  logic                   work_valid_i,
    output logic                   work_ready_o,
    input  logic [LimiterBits-1:0] work_lane_i,
    input  logic [           15:0] work_bytes_i,
    input  logic                   work_is_last_i
);

  localparam int unsigned CountBits = fairlane_map_pkg::CoresBits;
  localparam int unsigned WeightBits = fairlane_map_pkg::QueueWeightBits;
  localparam int unsigned StrideBits = fairlane_map_pkg::QueueStrideBits;
  localparam int unsigned LimitBits = fairlane_map_pkg::QueueMostDescriptorsBits;
  localparam int unsigned CostBits = fairlane_map_pkg::QueueCycleLimitBits;
  localparam int unsigned QuantumBits = fairlane_map_pkg::QueueQuantumBits;
  localparam int unsigned PeriodBits = fairlane_map_pkg::LimiterPeriodBits;
  localparam int unsigned BurstBits = fairlane_map_pkg::LimiterBurstBits;
  localparam int unsigned RuleQueueBits = fairlane_map_pkg::RuleQueueBits;

  if (Cores < 1 || Cores >= 1 << CountBits) begin : g_bad_cores
    $error("Cores must be from 1 to 127");
  end
  if (Depth > 32768 || BeatBytes > 32768) begin : g_bad_size
    $error("Depth and BeatBytes must be 32768 at most");
  end

  // The registers.

  logic [CountBits-1:0] cores;
  logic [BurstBits-1:0] catch_up;
  logic [Queues*WeightBits-1:0] queue_weight;
  logic [Queues*StrideBits-1:0] queue_stride;
  logic [Queues*CountBits-1:0] queue_floor;
  logic [Queues*LimitBits-1:0] queue_most_descriptors;
  logic [Queues*CostBits-1:0] queue_cycle_limit;
  logic [Queues*QuantumBits-1:0] queue_quantum;
  logic [Queues*LengthBits-1:0] queue_fragment;
  logic [Rules-1:0] rule_enabled;
  logic [Rules*RuleQueueBits-1:0] rule_queue;
  logic [Rules*6-1:0] rule_needs;
  logic [Rules*48-1:0] rule_dst_mac;
  logic [Rules*12-1:0] rule_vlan;
  logic [Rules*8-1:0] rule_proto, rule_src_prefix, rule_dst_prefix;
  logic [Rules*128-1:0] rule_src, rule_dst;
  logic [Rules*32-1:0] rule_src_ports, rule_dst_ports;
  logic [Limiters*PeriodBits-1:0] limiter_period;
  logic [Limiters-1:0] limiter_counts_requests;
  logic [Limiters*BurstBits-1:0] limiter_burst;

  logic set_valid, set_ready, match_valid, match_found, push_valid, push_ready, piece_valid;
  logic ended_valid, ended_ready, ended_was_killed;
  logic [QueueBits-1:0] set_queue, push_queue, ended_queue, piece_lane;
  logic [CostBits-1:0] ended_cost;
  logic [LengthBits-1:0] piece_bytes;

  fairlane_registers #(.Queues(Queues), .Rules(Rules), .Limiters(Limiters)) u_registers (
      .*,
      .changed_valid_o            (set_valid),
      .changed_ready_i            (set_ready),
      .changed_queue_o            (set_queue),
      .built_policy_i             (2'(Policy)),
      .built_queues_i             (16'(Queues)),
      .built_rules_i              (16'(Rules)),
      .built_limiters_i           (16'(Limiters)),
      .built_cores_i              (16'(Cores)),
      .built_depth_i              (16'(Depth)),
      .built_beat_bytes_i         (16'(BeatBytes)),
      .cores_o                    (cores),
      .catch_up_o                 (catch_up),
      .unmatched_add_i            (unmatched_valid_o && unmatched_ready_i),
      .queue_weight_o             (queue_weight),
      .queue_stride_o             (queue_stride),
      .queue_floor_o              (queue_floor),
      .queue_most_descriptors_o   (queue_most_descriptors),
      .queue_cycle_limit_o        (queue_cycle_limit),
      .queue_quantum_o            (queue_quantum),
      .queue_fragment_o           (queue_fragment),
      .queue_offered_add_i        (push_valid && push_ready),
      .queue_offered_index_i      (push_queue),
      .queue_dropped_add_i        (drop_valid_o && drop_ready_i),
      .queue_dropped_index_i      (drop_queue_o),
      .queue_completed_add_i      (ended_valid && ended_ready && !ended_was_killed),
      .queue_completed_index_i    (ended_queue),
      .queue_killed_add_i         (ended_valid && ended_ready && ended_was_killed),
      .queue_killed_index_i       (ended_queue),
      .queue_core_cycles_add_i    (ended_valid && ended_ready),
      .queue_core_cycles_index_i  (ended_queue),
      .queue_core_cycles_amount_i (ended_cost),
      .queue_egress_bytes_add_i   (piece_valid),
      .queue_egress_bytes_index_i (piece_lane),
      .queue_egress_bytes_amount_i(piece_bytes),
      .rule_enabled_o             (rule_enabled),
      .rule_queue_o               (rule_queue),
      .rule_needs_o               (rule_needs),
      .rule_dst_mac_o             (rule_dst_mac),
      .rule_vlan_o                (rule_vlan),
      .rule_proto_o               (rule_proto),
      .rule_src_o                 (rule_src),
      .rule_src_prefix_o          (rule_src_prefix),
      .rule_dst_o                 (rule_dst),
      .rule_dst_prefix_o          (rule_dst_prefix),
      .rule_src_ports_o           (rule_src_ports),
      .rule_dst_ports_o           (rule_dst_ports),
      .limiter_period_o           (limiter_period),
      .limiter_counts_requests_o  (limiter_counts_requests),
      .limiter_burst_o            (limiter_burst)
  );

  // From the wire to a queue.

  localparam int unsigned DepthBits = $clog2(Depth) + 1;

  logic wake_valid, wake_ready, pop_valid, pop_ready, pop_last;
  logic [QueueBits-1:0] pop_queue;
  logic [LimitBits-1:0] limit;

  fairlane_matcher #(
      .Rules        (Rules),
      .Queues       (Queues),
      .RuleQueueBits(RuleQueueBits),
      .PayloadBits  (DescriptorBits)
  ) u_matcher (
      .*,
      .rule_enabled_i   (rule_enabled),
      .rule_queue_i     (rule_queue),
      .rule_needs_i     (rule_needs),
      .rule_dst_mac_i   (rule_dst_mac),
      .rule_vlan_i      (rule_vlan),
      .rule_proto_i     (rule_proto),
      .rule_src_i       (rule_src),
      .rule_src_prefix_i(rule_src_prefix),
      .rule_dst_i       (rule_dst),
      .rule_dst_prefix_i(rule_dst_prefix),
      .rule_src_ports_i (rule_src_ports),
      .rule_dst_ports_i (rule_dst_ports),
      .match_valid_o    (match_valid),
      .match_ready_i    (match_found ? push_ready : unmatched_ready_i),
      .match_found_o    (match_found),
      .match_queue_o    (push_queue),
      .match_payload_o  (unmatched_descriptor_o)
  );

  assign push_valid = match_valid && match_found;
  assign unmatched_valid_o = match_valid && !match_found;

  fairlane_select #(.Words(Queues), .Bits(LimitBits)) u_limit (
      .words_i(queue_most_descriptors),
      .index_i(push_queue),
      .word_o (limit)
  );
  fairlane_queues #(.Queues(Queues), .Depth(Depth), .DescriptorBits(DescriptorBits)) u_queues (
      .*,
      .push_valid_i     (push_valid),
      .push_ready_o     (push_ready),
      .push_queue_i     (push_queue),
      .push_limit_i     (limit > LimitBits'(Depth) ? DepthBits'(Depth) : DepthBits'(limit)),
      .push_descriptor_i(unmatched_descriptor_o),
      .wake_valid_o     (wake_valid),
      .wake_ready_i     (wake_ready),
      .pop_valid_i      (pop_valid),
      .pop_ready_o      (pop_ready),
      .pop_queue_i      (pop_queue),
      .pop_last_o       (pop_last)
  );

  // From a queue to a core.

  logic [WeightBits-1:0] weight;
  logic [StrideBits-1:0] stride;
  logic [CountBits-1:0] floor;
  logic [CostBits-1:0] cycle_limit;
  logic [CoreBits-1:0] ended_core;

  fairlane_select #(.Words(Queues), .Bits(WeightBits)) u_weight (.words_i(queue_weight), .index_i(set_queue), .word_o(weight));
  fairlane_select #(.Words(Queues), .Bits(StrideBits)) u_stride (.words_i(queue_stride), .index_i(set_queue), .word_o(stride));
  fairlane_select #(.Words(Queues), .Bits(CountBits)) u_floor (.words_i(queue_floor), .index_i(set_queue), .word_o(floor));
  fairlane_select #(.Words(Queues), .Bits(CostBits)) u_cycle_limit (
      .words_i(queue_cycle_limit),
      .index_i(job_queue_o),
      .word_o (cycle_limit)
  );

  fairlane_dispatcher #(
      .Policy    (Policy),
      .Queues    (Queues),
      .Cores     (Cores),
      .CountBits (CountBits),
      .WeightBits(WeightBits),
      .StrideBits(StrideBits),
      .CostBits  (CostBits)
  ) u_dispatcher (
      .*,
      .cores_i      (cores),
      .set_valid_i  (set_valid),
      .set_ready_o  (set_ready),
      .set_queue_i  (set_queue),
      .set_weight_i (weight),
      .set_stride_i (stride),
      .set_floor_i  (floor),
      .wake_valid_i (wake_valid),
      .wake_ready_o (wake_ready),
      .wake_queue_i (push_queue),
      .pop_valid_o  (pop_valid),
      .pop_ready_i  (pop_ready),
      .pop_queue_o  (pop_queue),
      .pop_last_i   (pop_last),
      .ended_valid_i(ended_valid),
      .ended_ready_o(ended_ready),
      .ended_core_i (ended_core),
      .ended_cost_i (ended_cost),
      .ended_queue_o(ended_queue)
  );

  fairlane_watchdog #(.Cores(Cores), .CostBits(CostBits)) u_watchdog (
      .*,
      .tick_i            (1'b1),
      .start_valid_i     (job_valid_o && job_ready_i),
      .start_core_i      (job_core_o),
      .start_limit_i     (cycle_limit),
      .ended_valid_o     (ended_valid),
      .ended_ready_i     (ended_ready),
      .ended_core_o      (ended_core),
      .ended_cost_o      (ended_cost),
      .ended_was_killed_o(ended_was_killed)
  );

  // From a core to the wire, and to an accelerator.

  fairlane_stream_arbiter #(
      .Lanes      (Queues),
      .BeatBytes  (BeatBytes),
      .LengthBits (LengthBits),
      .QuantumBits(QuantumBits)
  ) u_egress (
      .*,
      .quanta_i     (queue_quantum),
      .fragments_i  (queue_fragment),
      .piece_valid_o(piece_valid),
      .piece_lane_o (piece_lane),
      .piece_bytes_o(piece_bytes)
  );

  fairlane_limiter #(.Lanes(Limiters), .PeriodBits(PeriodBits), .BurstBits(BurstBits)) u_limiter (
      .*,
      .tick_i           (1'b1),
      .catch_up_i       (catch_up),
      .periods_i        (limiter_period),
      .counts_requests_i(limiter_counts_requests),
      .bursts_i         (limiter_burst)
  );

endmodule
