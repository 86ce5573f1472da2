//! The planner's promises, shown on node groups in memory.

mod also_tag;
mod isolation;
mod ownership;
mod priorities;
mod scale_from_zero;
mod selection;
mod simulation;
mod tags;
mod users_text;
mod world;
