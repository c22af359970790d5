// A queue of descriptors for each tenant, in one memory, with one push and one pop a cycle.
//
// A push to a full queue comes out again as a drop, so one tenant's flood holds up no other. A push to an empty queue
// waits until the scheduler has taken its wake. A pop is a scheduler's grant, and its job comes out in the next cycle.
module fairlane_queues #(
    parameter  int unsigned Queues         = 8,
    // A power of two, from 2 up.
    parameter  int unsigned Depth          = 4,
    parameter  int unsigned DescriptorBits = 32,
    localparam int unsigned QueueBits      = $clog2(Queues),
    localparam int unsigned LengthBits     = $clog2(Depth) + 1
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic                      push_valid_i,
    output logic                      push_ready_o,
    input  logic [     QueueBits-1:0] push_queue_i,
    // The most that this queue may hold. It always has room for one, and never for more than `Depth`.
    input  logic [    LengthBits-1:0] push_limit_i,
    input  logic [DescriptorBits-1:0] push_descriptor_i,

    // Of `push_queue_i`.
    output logic wake_valid_o,
    input  logic wake_ready_i,

    output logic                      drop_valid_o,
    input  logic                      drop_ready_i,
    output logic [     QueueBits-1:0] drop_queue_o,
    output logic [DescriptorBits-1:0] drop_descriptor_o,

    input  logic                 pop_valid_i,
    output logic                 pop_ready_o,
    input  logic [QueueBits-1:0] pop_queue_i,
    output logic                 pop_last_o,

    output logic                      job_valid_o,
    input  logic                      job_ready_i,
    output logic [     QueueBits-1:0] job_queue_o,
    output logic [DescriptorBits-1:0] job_descriptor_o
);

  localparam int unsigned PlaceBits = LengthBits - 1;

  if (Depth < 2 || Depth != 1 << PlaceBits) begin : g_bad_depth
    $error("Depth must be a power of two, from 2 up");
  end
  if (Queues < 2) begin : g_bad_queues
    $error("Queues must be 2 or more");
  end

  logic [DescriptorBits-1:0] descriptors_q[Queues*Depth];
  // Heads and tails count modulo twice the depth, which tells a full queue from an empty one.
  logic [Queues*LengthBits-1:0] heads, tails;
  logic [LengthBits-1:0] push_head, push_tail, pop_head, pop_tail, length;
  logic is_full, stores, pops;

  fairlane_table #(.Words(Queues), .Bits(LengthBits)) u_tails (
      .clk_i,
      .rst_ni,
      .index_i(push_queue_i),
      .word_o (push_tail),
      .write_i(stores),
      .word_i (push_tail + 1'b1),
      .words_o(tails)
  );
  fairlane_table #(.Words(Queues), .Bits(LengthBits)) u_heads (
      .clk_i,
      .rst_ni,
      .index_i(pop_queue_i),
      .word_o (pop_head),
      .write_i(pops),
      .word_i (pop_head + 1'b1),
      .words_o(heads)
  );
  fairlane_select #(.Words(Queues), .Bits(LengthBits)) u_head (.words_i(heads), .index_i(push_queue_i), .word_o(push_head));
  fairlane_select #(.Words(Queues), .Bits(LengthBits)) u_tail (.words_i(tails), .index_i(pop_queue_i), .word_o(pop_tail));

  assign length = push_tail - push_head;
  assign is_full = length[PlaceBits] || length != '0 && length >= push_limit_i;
  assign wake_valid_o = push_valid_i && push_tail == push_head;
  assign push_ready_o = is_full ? !drop_valid_o || drop_ready_i : !wake_valid_o || wake_ready_i;
  assign stores = push_valid_i && push_ready_o && !is_full;

  assign pop_ready_o = !job_valid_o || job_ready_i;
  assign pops = pop_valid_i && pop_ready_o;
  // A push to a queue that is not empty waits for nothing.
  assign pop_last_o = pop_head + 1'b1 == pop_tail && !(push_valid_i && !is_full && push_queue_i == pop_queue_i);

  always_ff @(posedge clk_i) begin
    if (stores) descriptors_q[{push_queue_i, push_tail[PlaceBits-1:0]}] <= push_descriptor_i;
    if (pops) job_descriptor_o <= descriptors_q[{pop_queue_i, pop_head[PlaceBits-1:0]}];
    if (pop_ready_o) {job_valid_o, job_queue_o} <= {pop_valid_i, pop_queue_i};
    if (!drop_valid_o || drop_ready_i) begin
      {drop_valid_o, drop_queue_o, drop_descriptor_o} <= {push_valid_i && is_full, push_queue_i, push_descriptor_i};
    end
    if (!rst_ni) {job_valid_o, drop_valid_o} <= '0;
  end

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni && pop_valid_i) assert (pop_head != pop_tail);
  end
`endif

endmodule
