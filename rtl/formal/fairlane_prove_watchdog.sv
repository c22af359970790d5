// A core is told to stop exactly from its limit on, however the clock wraps, and each job ends once, with its true cost.
module fairlane_prove_watchdog (
    input logic       clk_i,
    input logic       tick_i,
    input logic       start_valid_i,
    input logic       start_core_i,
    input logic [2:0] start_limit_i,
    input logic       done_valid_i,
    input logic       done_core_i,
    input logic       ended_ready_i
);

  logic rst_ni, done_ready_o, ended_valid_o, ended_core_o, ended_was_killed_o, ends, has_ended_q;
  logic [1:0] kill_o, running_q;
  logic [2:0] ended_cost_o;
  logic [5:0] costs;
  logic [4:0] ended_q;

  fairlane_reset u_reset (.clk_i, .rst_no(rst_ni));
  fairlane_watchdog #(.Cores(2), .CostBits(3)) u_watchdog (.*);

  for (genvar core = 0; core < 2; core++) begin : g_core
    logic [2:0] cost_q, limit_q;
    assign costs[core*3+:3] = cost_q;

    always_ff @(posedge clk_i) begin
      if (tick_i && cost_q != limit_q) cost_q <= cost_q + 1'b1;
      if (ends && done_core_i == 1'(core)) running_q[core] <= 1'b0;
      if (start_valid_i && start_core_i == 1'(core)) {running_q[core], cost_q, limit_q} <= {1'b1, 3'(tick_i), start_limit_i};
      if (!rst_ni) running_q[core] <= 1'b0;
    end
    always_comb if (rst_ni) assert (kill_o[core] == (running_q[core] && cost_q == limit_q));
  end

  assign ends = done_valid_i && done_ready_o && running_q[done_core_i];

  always_ff @(posedge clk_i) begin
    has_ended_q <= rst_ni && (ends || has_ended_q && !ended_ready_i);
    if (ends) ended_q <= {done_core_i, kill_o[done_core_i], done_core_i ? costs[5:3] : costs[2:0]};
  end

  always_comb begin
    assume (!start_valid_i || !running_q[start_core_i] && start_limit_i != '0);
    if (rst_ni) begin
      assert (ended_valid_o == has_ended_q && !(ends && has_ended_q && !ended_ready_i));
      assert (!has_ended_q || {ended_core_o, ended_was_killed_o, ended_cost_o} == ended_q);
    end
  end

endmodule
