// A scheduler with its queues and its cores, under any pushes, settings, costs and stalls. No grant goes to an empty queue
// or a busy core, a grant is stable, and while a core is idle and a job waits, one is offered within `MostIdle` cycles.
module fairlane_prove_cores #(
    parameter  int unsigned Policy    = fairlane_pkg::Fair,
    parameter  int unsigned Queues    = 3,
    parameter  int unsigned Cores     = 2,
    parameter  int unsigned MostIdle  = 3,
    localparam int unsigned QueueBits = $clog2(Queues),
    localparam int unsigned CoreBits  = $clog2(Cores)
) (
    input logic                 clk_i,
    input logic                 push_valid_i,
    input logic [QueueBits-1:0] push_queue_i,
    input logic                 drop_ready_i,
    input logic                 job_ready_i,
    input logic                 set_valid_i,
    input logic [QueueBits-1:0] set_queue_i,
    input logic [          1:0] set_weight_i,
    input logic [          1:0] set_stride_i,
    input logic [          1:0] set_floor_i,
    input logic                 ended_valid_i,
    input logic [ CoreBits-1:0] ended_core_i,
    input logic [          1:0] ended_cost_i
);

  logic rst_ni, push_ready_o, wake_valid, wake_ready, pop_valid, pop_ready, pop_last, job_valid_o, ended_ready_o;
  logic [QueueBits-1:0] pop_queue, job_queue_o, ended_queue_o;
  logic [CoreBits-1:0] job_core_o;
  logic unused_drop, unused_dropped, unused_descriptor, unused_set;
  logic [QueueBits-1:0] unused_queue;

  fairlane_reset u_reset (.clk_i, .rst_no(rst_ni));
  fairlane_queues #(.Queues(Queues), .Depth(2), .DescriptorBits(1)) u_queues (
      .*,
      .push_limit_i     (2'd2),
      .push_descriptor_i(1'b0),
      .wake_valid_o     (wake_valid),
      .wake_ready_i     (wake_ready),
      .drop_valid_o     (unused_drop),
      .drop_queue_o     (unused_queue),
      .drop_descriptor_o(unused_dropped),
      .pop_valid_i      (pop_valid),
      .pop_ready_o      (pop_ready),
      .pop_queue_i      (pop_queue),
      .pop_last_o       (pop_last),
      .job_descriptor_o (unused_descriptor)
  );
  fairlane_dispatcher #(
      .Policy    (Policy),
      .Queues    (Queues),
      .Cores     (Cores),
      .CountBits (2),
      .WeightBits(2),
      .StrideBits(2),
      .CostBits  (2)
  ) u_dispatcher (
      .*,
      .cores_i     (2'(Cores)),
      .set_ready_o (unused_set),
      .wake_valid_i(wake_valid),
      .wake_ready_o(wake_ready),
      .wake_queue_i(push_queue_i),
      .pop_valid_o (pop_valid),
      .pop_ready_i (pop_ready),
      .pop_queue_o (pop_queue),
      .pop_last_i  (pop_last)
  );
  fairlane_stable #(.Bits(QueueBits)) u_grant (.*, .valid_i(pop_valid), .ready_i(pop_ready), .data_i(pop_queue));
  fairlane_stable #(.Bits(CoreBits)) u_job (.*, .valid_i(job_valid_o), .ready_i(job_ready_i), .data_i(job_core_o));

  logic [Queues-1:0] has_job;
  logic [Cores-1:0] running_q, taken;
  logic [QueueBits-1:0] owners_q[Cores];
  logic [2:0] idle_q;
  logic is_wasted;

  for (genvar queue = 0; queue < Queues; queue++) begin : g_queue
    logic [1:0] length_q;
    logic stores, pops;
    assign stores = push_valid_i && push_ready_o && push_queue_i == QueueBits'(queue) && length_q != 2'd2;
    assign pops = pop_valid && pop_ready && pop_queue == QueueBits'(queue);
    assign has_job[queue] = length_q != '0;
    always_ff @(posedge clk_i) length_q <= rst_ni ? length_q + 2'(stores) - 2'(pops) : '0;
  end

  assign taken = running_q | Cores'(job_valid_o) << job_core_o;
  assign is_wasted = |has_job && !(&taken) && !pop_valid;

  always_ff @(posedge clk_i) begin
    if (ended_valid_i && ended_ready_o) running_q[ended_core_i] <= 1'b0;
    if (job_valid_o && job_ready_i) begin
      running_q[job_core_o] <= 1'b1;
      owners_q[job_core_o]  <= job_queue_o;
    end
    if (!rst_ni) running_q <= '0;
    idle_q <= rst_ni && is_wasted ? idle_q + 1'b1 : '0;
  end

  always_comb begin
    assume (32'(push_queue_i) < Queues && 32'(set_queue_i) < Queues && 32'(ended_core_i) < Cores);
    assume (!ended_valid_i || running_q[ended_core_i]);
    if (rst_ni) begin
      assert (!pop_valid || has_job[pop_queue] && !(&taken));
      assert (!job_valid_o || !running_q[job_core_o]);
      assert (!ended_valid_i || ended_queue_o == owners_q[ended_core_i]);
      assert (32'(idle_q) <= MostIdle);
    end
  end

endmodule
