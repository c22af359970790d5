// Made from crates/rtl/src/map.rs: change that, and not this.
package fairlane_map_pkg;

  localparam int unsigned AddressBits = 20;
  localparam int unsigned CoresBits = 7;
  localparam int unsigned QueueWeightBits = 16;
  localparam int unsigned QueueStrideBits = 16;
  localparam int unsigned QueueMostDescriptorsBits = 16;
  localparam int unsigned QueueCycleLimitBits = 24;
  localparam int unsigned QueueQuantumBits = 32;
  localparam int unsigned QueueFragmentBits = 21;
  localparam int unsigned RuleQueueBits = 10;
  localparam int unsigned LimiterPeriodBits = 48;
  localparam int unsigned LimiterBurstBits = 32;

endpackage
