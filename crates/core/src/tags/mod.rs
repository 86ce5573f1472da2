//! The cost and compliance tags that one policy wants of one group.
