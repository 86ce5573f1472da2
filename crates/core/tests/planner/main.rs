//! The planner's promises, shown on node groups in memory.

mod also_tag;
mod before_boot;
mod explain;
mod from_nodes;
mod guards;
mod isolation;
mod ownership;
mod priorities;
mod required_tags;
mod scale_from_zero;
mod selection;
mod simulation;
mod tags;
mod their_template_tags;
mod user_data;
mod users_text;
mod world;
