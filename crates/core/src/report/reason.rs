//! The fixed categories of conditions, findings and Events.

use strum::{Display, EnumIter, IntoStaticStr};

/// The variants are ordered from the worst to the mildest.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, EnumIter, IntoStaticStr,
)]
pub enum Reason {
    InvalidSpec,
    NoCredentials,
    NoRegion,
    ClusterNotFound,
    WrongCluster,
    AccessDenied,
    Unreachable,
    Throttled,
    AwsError,
    KubernetesError,
    UnreadableState,
    InvalidTag,
    TagLimit,
    ForeignConfigMap,
    Contested,
    NeedsApproval,
    Pending,
    Progressing,
    NotDiscovered,
    MaxSizeZero,
    Degraded,
    StaleTemplateTag,
    LowAmount,
    StartupTaint,
    UnknownDisk,
    UnknownWindowsBuild,
    NoRoomForLabel,
    ValueNotAllowed,
    RequiredTagMissing,
    MissingPermission,
    SourcesDisagree,
    Conflict,
    Overridden,
    Frozen,
    KeptExisting,
    MissingValue,
    BadOption,
    Retained,
    Shadowed,
    OddNode,
    MixedSizes,
    UntaggedTaint,
    DeclaredButAbsent,
    NoAcceleratorLabel,
    NoRoomForEstimate,
    NoNodeGroups,
    Audited,
    InSync,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// Something could not be read or written, whatever the policy's mode.
    Error,
    /// A tag that the policy wins is not there, and will not be until someone acts.
    Blocked,
    /// The problem goes away by itself.
    Waiting,
    /// The problem can leave a group stuck at zero. The policy stays Ready.
    Warning,
    /// Something is worth a look. The policy stays Ready.
    Advice,
    /// Nothing is wrong. The reason says why the policy is Ready.
    Ready,
}

impl Reason {
    pub fn severity(self) -> Severity {
        use Reason::*;
        match self {
            InvalidSpec | NoCredentials | NoRegion | ClusterNotFound | WrongCluster
            | AccessDenied | Unreachable | Throttled | AwsError | KubernetesError
            | UnreadableState => Severity::Error,
            InvalidTag | TagLimit | ForeignConfigMap | Contested | NeedsApproval => {
                Severity::Blocked
            }
            Pending | Progressing => Severity::Waiting,
            NotDiscovered | MaxSizeZero | Degraded | StaleTemplateTag | LowAmount
            | StartupTaint | UnknownDisk | UnknownWindowsBuild | NoRoomForLabel => {
                Severity::Warning
            }
            MissingPermission | Conflict | Overridden | Frozen | KeptExisting | MissingValue
            | Shadowed | OddNode | MixedSizes | NoRoomForEstimate | ValueNotAllowed
            | RequiredTagMissing | BadOption | Retained | SourcesDisagree | UntaggedTaint
            | DeclaredButAbsent | NoAcceleratorLabel => Severity::Advice,
            NoNodeGroups | Audited | InSync => Severity::Ready,
        }
    }

    pub fn is_error(self) -> bool {
        self.severity() == Severity::Error
    }
}
