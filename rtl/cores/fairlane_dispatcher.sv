// Joins a scheduler to its queues and its cores: asks for a grant while a core is free, and tells the scheduler of each
// setting, wake, start and finish. A job goes straight to a core, so there are as many slots as cores.
module fairlane_dispatcher #(
    parameter  int unsigned Policy     = fairlane_pkg::Fair,
    parameter  int unsigned Queues     = 8,
    parameter  int unsigned Cores      = 32,
    parameter  int unsigned CountBits  = 7,
    parameter  int unsigned WeightBits = 16,
    parameter  int unsigned StrideBits = 16,
    parameter  int unsigned CostBits   = 24,
    localparam int unsigned QueueBits  = $clog2(Queues),
    localparam int unsigned CoreBits   = Cores > 1 ? $clog2(Cores) : 1
) (
    input logic                 clk_i,
    input logic                 rst_ni,
    // How many to use.
    input logic [CountBits-1:0] cores_i,

    input  logic                  set_valid_i,
    output logic                  set_ready_o,
    input  logic [ QueueBits-1:0] set_queue_i,
    input  logic [WeightBits-1:0] set_weight_i,
    input  logic [StrideBits-1:0] set_stride_i,
    input  logic [ CountBits-1:0] set_floor_i,

    input  logic                 wake_valid_i,
    output logic                 wake_ready_o,
    input  logic [QueueBits-1:0] wake_queue_i,

    output logic                 pop_valid_o,
    input  logic                 pop_ready_i,
    output logic [QueueBits-1:0] pop_queue_o,
    input  logic                 pop_last_i,
    // The core of the last pop.
    output logic [ CoreBits-1:0] job_core_o,

    input  logic                 ended_valid_i,
    output logic                 ended_ready_o,
    input  logic [ CoreBits-1:0] ended_core_i,
    input  logic [ CostBits-1:0] ended_cost_i,
    output logic [QueueBits-1:0] ended_queue_o
);

  localparam bit IsRoundRobin = Policy == fairlane_pkg::Rr || Policy == fairlane_pkg::Wrr;

  fairlane_pkg::turn_t grant_turn, ended_turn;
  logic [QueueBits+$bits(grant_turn)-1:0] jobs_q[Cores];
  logic [Cores-1:0] idle_q;
  logic [CountBits-1:0] cores, busy_q;
  logic [CoreBits-1:0] idle_core, freed_core_q;
  logic [QueueBits-1:0] started_queue_q, event_queue;
  logic unused_found, pops, starts_q, frees_q, event_valid, event_ready;
  fairlane_pkg::event_e event_kind;

  fairlane_first #(.Size(Cores)) u_idle (.set_i(idle_q), .found_o(unused_found), .index_o(idle_core));

  assign cores = cores_i < CountBits'(Cores) ? cores_i : CountBits'(Cores);
  assign pops = pop_valid_o && pop_ready_i;
  assign {ended_queue_o, ended_turn} = jobs_q[ended_core_i];

  // A start comes in the cycle after its grant, in which a scheduler is always ready.
  assign set_ready_o = event_ready && !starts_q;
  assign wake_ready_o = set_ready_o && !set_valid_i;
  assign ended_ready_o = IsRoundRobin || wake_ready_o && !wake_valid_i;
  assign event_valid = starts_q || set_valid_i || wake_valid_i || ended_valid_i && !IsRoundRobin;

  always_comb begin
    event_kind  = fairlane_pkg::Finish;
    event_queue = ended_queue_o;
    if (starts_q) begin
      event_kind  = fairlane_pkg::Start;
      event_queue = started_queue_q;
    end else if (set_valid_i) begin
      event_kind  = fairlane_pkg::Set;
      event_queue = set_queue_i;
    end else if (wake_valid_i) begin
      event_kind  = fairlane_pkg::Wake;
      event_queue = wake_queue_i;
    end
  end

  fairlane_scheduler #(
      .Policy    (Policy),
      .Queues    (Queues),
      .CountBits (CountBits),
      .WeightBits(WeightBits),
      .StrideBits(StrideBits),
      .CostBits  (CostBits)
  ) u_scheduler (
      .clk_i,
      .rst_ni,
      .tick_i        (1'b1),
      .cores_i       (cores),
      .slots_i       (cores),
      .event_valid_i (event_valid),
      .event_ready_o (event_ready),
      .event_kind_i  (event_kind),
      .event_queue_i (event_queue),
      .event_weight_i(set_weight_i | WeightBits'(set_weight_i == '0)),
      .event_stride_i(set_stride_i | StrideBits'(set_stride_i == '0)),
      .event_floor_i (set_floor_i),
      .event_cost_i  (ended_cost_i),
      .event_turn_i  (ended_turn),
      .want_i        ({1'b0, busy_q} + (CountBits + 1)'(pop_valid_o) < {1'b0, cores}),
      .grant_valid_o (pop_valid_o),
      .grant_ready_i (pop_ready_i),
      .grant_queue_o (pop_queue_o),
      .grant_turn_o  (grant_turn),
      .grant_last_i  (pop_last_i)
  );

  always_ff @(posedge clk_i) begin
    {starts_q, started_queue_q} <= {pops && Policy == fairlane_pkg::Fair, pop_queue_o};
    // A core is free a cycle after its finish was accepted, so that the decision for it sees that.
    {frees_q, freed_core_q} <= {ended_valid_i && ended_ready_o, ended_core_i};
    busy_q <= busy_q + CountBits'(pops) - CountBits'(frees_q);
    if (frees_q) idle_q[freed_core_q] <= 1'b1;
    if (pops) begin
      jobs_q[idle_core] <= {pop_queue_o, grant_turn};
      idle_q[idle_core] <= 1'b0;
      job_core_o <= idle_core;
    end
    if (!rst_ni) begin
      {starts_q, frees_q, busy_q} <= '0;
      idle_q <= '1;
    end
  end

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni && starts_q) assert (event_ready);
    if (rst_ni && pops) assert (idle_q[idle_core]);
  end
`endif

endmodule
