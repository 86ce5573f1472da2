//! The fixed categories of conditions, findings and Events.

use strum::{Display, EnumIter, IntoStaticStr};

/// Ordered from the worst to the mildest.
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
    NoRoomForEstimate,
    NoNodeGroups,
    Audited,
    InSync,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// Something could not be read or written, whatever the policy's mode.
    Fault,
    /// A tag that the policy wins is not there, and will not be until someone acts.
    Blocked,
    /// It passes by itself.
    Waiting,
    /// It can keep a group at zero. The policy stays Ready.
    Warning,
    /// The policy stays Ready.
    Advice,
    /// Why a policy is Ready.
    Ready,
}

impl Reason {
    pub fn severity(self) -> Severity {
        use Reason::*;
        match self {
            InvalidSpec | NoCredentials | NoRegion | ClusterNotFound | WrongCluster
            | AccessDenied | Unreachable | Throttled | AwsError | KubernetesError
            | UnreadableState => Severity::Fault,
            InvalidTag | TagLimit | ForeignConfigMap | Contested => Severity::Blocked,
            Pending | Progressing => Severity::Waiting,
            NotDiscovered | MaxSizeZero | Degraded | StaleTemplateTag | LowAmount
            | StartupTaint | UnknownDisk | UnknownWindowsBuild => Severity::Warning,
            MissingPermission | Conflict | Overridden | Frozen | KeptExisting | MissingValue
            | Shadowed | OddNode | MixedSizes | NoRoomForEstimate | ValueNotAllowed
            | RequiredTagMissing | BadOption | Retained | SourcesDisagree => Severity::Advice,
            NoNodeGroups | Audited | InSync => Severity::Ready,
        }
    }

    pub fn is_fault(self) -> bool {
        self.severity() == Severity::Fault
    }
}
