//! The planner's promises, shown on node groups in memory.

mod also_tag;
mod autoscaling_options;
mod derived_node_facts;
mod explain;
mod fault_isolation;
mod foreign_template_tags;
mod holding;
mod learning_from_nodes;
mod loop_timing;
mod ownership;
mod priorities;
mod release_retained;
mod renaming;
mod required_tags;
mod scale_from_zero;
mod selection;
mod simulation;
mod tags;
mod text_parsing;
mod user_data;
mod user_data_limits;
mod validation;
mod withdrawing;
mod world;
mod wrong_cluster;
