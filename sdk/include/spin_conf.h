/* The shape of the device, as PsPIN's handlers expect to find it. */
#ifndef FAIRLANE_SPIN_CONF_H
#define FAIRLANE_SPIN_CONF_H

#ifndef NB_CORES
#define NB_CORES 8
#endif
#ifndef NB_CLUSTERS
#define NB_CLUSTERS 4
#endif
#ifndef PKT_SIZE
#define PKT_SIZE 1024
#endif
#define CORE_COUNT 32
#define NUM_CLUSTER_HPUS 8

#endif
