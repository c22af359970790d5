// Times each core's job, and asks the core to stop once the job has met its limit.
//
// A job's cost is the ticks from the cycle of its start to that of its `done`, and at most its limit. `kill_o` rises when
// the limit is met, and stays high until `done`: a level, so that it can never reach the core's next job.
module fairlane_watchdog #(
    parameter  int unsigned Cores    = 8,
    parameter  int unsigned CostBits = 24,
    localparam int unsigned CoreBits = Cores > 1 ? $clog2(Cores) : 1
) (
    input logic clk_i,
    input logic rst_ni,
    input logic tick_i,

    // Of a core that has no job. It is always ready.
    input logic                start_valid_i,
    input logic [CoreBits-1:0] start_core_i,
    input logic [CostBits-1:0] start_limit_i,

    output logic [Cores-1:0] kill_o,

    // One for a core that has no job is ignored.
    input  logic                done_valid_i,
    output logic                done_ready_o,
    input  logic [CoreBits-1:0] done_core_i,

    output logic                ended_valid_o,
    input  logic                ended_ready_i,
    output logic [CoreBits-1:0] ended_core_o,
    output logic [CostBits-1:0] ended_cost_o,
    output logic                ended_was_killed_o
);

  // {is running, has met its limit, its start, its deadline}
  localparam int unsigned TimerBits = 2 + 2 * CostBits;

  logic [CostBits-1:0] now_q, started, deadline;
  logic [Cores*TimerBits-1:0] timers;
  logic is_running, is_killed;

  for (genvar core = 0; core < Cores; core++) begin : g_core
    logic [CostBits-1:0] started_q, deadline_q;
    logic is_running_q, is_overdue_q;

    assign kill_o[core] = is_running_q && (is_overdue_q || now_q == deadline_q);
    assign timers[core*TimerBits+:TimerBits] = {is_running_q, kill_o[core], started_q, deadline_q};

    always_ff @(posedge clk_i) begin
      is_overdue_q <= kill_o[core];
      if (done_valid_i && done_ready_o && done_core_i == CoreBits'(core)) is_running_q <= 1'b0;
      if (start_valid_i && start_core_i == CoreBits'(core)) begin
        {is_running_q, is_overdue_q, started_q} <= {2'b10, now_q};
        // Time may pass in this very cycle, so a limit of 0 counts as 1.
        deadline_q <= now_q + (start_limit_i == '0 ? CostBits'(1) : start_limit_i);
      end
      if (!rst_ni) is_running_q <= 1'b0;
    end
  end

  fairlane_select #(.Words(Cores), .Bits(TimerBits)) u_timer (
      .words_i(timers),
      .index_i(done_core_i),
      .word_o ({is_running, is_killed, started, deadline})
  );

  assign done_ready_o = !ended_valid_o || ended_ready_i;

  always_ff @(posedge clk_i) begin
    if (tick_i) now_q <= now_q + 1'b1;
    if (done_ready_o) begin
      {ended_valid_o, ended_core_o, ended_was_killed_o} <= {done_valid_i && is_running, done_core_i, is_killed};
      ended_cost_o <= (is_killed ? deadline : now_q) - started;
    end
    if (!rst_ni) {now_q, ended_valid_o} <= '0;
  end

endmodule
