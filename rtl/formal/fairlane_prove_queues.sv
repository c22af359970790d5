// No descriptor is lost, duplicated, reordered or given to another queue, and one is dropped only when its queue is full.
// Each queue is compared with a shift register.
module fairlane_prove_queues #(
    parameter  int unsigned Queues     = 3,
    parameter  int unsigned Depth      = 2,
    localparam int unsigned QueueBits  = $clog2(Queues),
    localparam int unsigned LengthBits = $clog2(Depth) + 1
) (
    input logic                  clk_i,
    input logic                  push_valid_i,
    input logic [ QueueBits-1:0] push_queue_i,
    input logic [LengthBits-1:0] push_limit_i,
    input logic                  push_descriptor_i,
    input logic                  wake_ready_i,
    input logic                  drop_ready_i,
    input logic                  pop_valid_i,
    input logic [ QueueBits-1:0] pop_queue_i,
    input logic                  job_ready_i
);

  logic rst_ni, push_ready_o, wake_valid_o, drop_valid_o, drop_descriptor_o, pop_ready_o, pop_last_o;
  logic job_valid_o, job_descriptor_o;
  logic [QueueBits-1:0] drop_queue_o, job_queue_o;

  fairlane_reset u_reset (.clk_i, .rst_no(rst_ni));
  fairlane_queues #(.Queues(Queues), .Depth(Depth), .DescriptorBits(1)) u_queues (.*);

  logic [Queues-1:0] pushed, stored, popped, fronts, are_empty, end_empty;
  logic pushes, drops, pops, has_drop_q, has_job_q;
  logic [QueueBits:0] drop_q, job_q;

  assign pushes = push_valid_i && push_ready_o;
  assign drops = pushes && stored == '0;
  assign pops = pop_valid_i && pop_ready_o;
  assign {pushed, popped} = {Queues'(pushes) << push_queue_i, Queues'(pops) << pop_queue_i};

  for (genvar queue = 0; queue < Queues; queue++) begin : g_queue
    logic [Depth-1:0] held_q, held;
    logic [LengthBits-1:0] length_q, length;

    assign stored[queue] = pushed[queue] && (length_q == '0 || length_q < push_limit_i && length_q < LengthBits'(Depth));
    assign held = held_q | Depth'(stored[queue] && push_descriptor_i) << length_q;
    assign length = length_q + LengthBits'(stored[queue]) - LengthBits'(popped[queue]);
    assign {fronts[queue], are_empty[queue], end_empty[queue]} = {held_q[0], length_q == '0, length == '0};
    always_ff @(posedge clk_i) {held_q, length_q} <= rst_ni ? {held >> popped[queue], length} : '0;
  end

  always_ff @(posedge clk_i) begin
    has_drop_q <= rst_ni && (drops || has_drop_q && !drop_ready_i);
    has_job_q  <= rst_ni && (pops || has_job_q && !job_ready_i);
    if (drops) drop_q <= {push_queue_i, push_descriptor_i};
    if (pops) job_q <= {pop_queue_i, fronts[pop_queue_i]};
  end

  always_comb begin
    assume (32'(push_queue_i) < Queues && 32'(pop_queue_i) < Queues);
    assume (!pop_valid_i || !are_empty[pop_queue_i]);
    if (rst_ni) begin
      assert (drop_valid_o == has_drop_q && (!has_drop_q || {drop_queue_o, drop_descriptor_o} == drop_q));
      assert (job_valid_o == has_job_q && (!has_job_q || {job_queue_o, job_descriptor_o} == job_q));
      // Neither is written over before it was taken.
      assert (!(drops && has_drop_q && !drop_ready_i) && !(pops && has_job_q && !job_ready_i));
      // Nothing waits but for a neighbour.
      assert ((push_ready_o || !wake_ready_i || !drop_ready_i) && (pop_ready_o || !job_ready_i));
      // The scheduler hears of exactly the changes between empty and not.
      assert ((wake_valid_o && wake_ready_i) == |(stored & are_empty));
      assert (!pops || pop_last_o == end_empty[pop_queue_i]);
    end
  end

endmodule
