//! The one reader of AWS and Kubernetes, for the controller and for every command.
//! Each read fails or is late on its own, and costs only what needs it.

mod asgs;
mod details;
mod groups;
mod in_flight;
mod instance_types;
mod reader;

pub use self::reader::*;
