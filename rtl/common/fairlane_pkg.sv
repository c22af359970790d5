// The names that the core schedulers share.
package fairlane_pkg;

  // What a scheduler is told of one queue. These are the calls of `CoreScheduler` in crates/sched.
  typedef enum logic [2:0] {
    Wake = 3'd0,     // It was empty, and has gained a job
    Sleep = 3'd1,    // It has lost its last job, other than by a grant
    Start = 3'd2,    // One of its granted jobs now holds a core
    Finish = 3'd3,   // One of its started jobs is over
    Set = 3'd4,      // It has a new weight, stride and floor
    Dispatch = 3'd5  // A grant, inside a scheduler. Never an input
  } event_e;

  // The values of the parameter `Policy`.
  typedef enum int unsigned {
    Rr = 0,
    Wrr = 1,
    Wlbvt = 2,
    Fair = 3
  } policy_e;

  // What a job carries from its grant to its `Finish`: {is_from_floor, log2 of its estimate}.
  typedef logic [4:0] turn_t;

endpackage
