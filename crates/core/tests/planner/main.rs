//! The planner's promises, shown on one ASG in memory.

mod also_tag;
mod ownership;
mod priorities;
mod scale_from_zero;
mod selection;
mod simulation;
mod tags;
mod users_text;
mod world;
