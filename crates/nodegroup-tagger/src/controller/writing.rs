//! Makes the writes that the control loop asks for.

use nodegroup_tagger_aws::Aws;
use nodegroup_tagger_core::sync::{AwsWriteId, Call, Failure, Outcome};
use tokio::sync::mpsc::UnboundedSender;

use super::process::Process;
use crate::kubernetes::{priorities, states};

/// Returns the call with its outcome. A write to AWS tells `sent` when it is past the rate limit.
pub async fn make(
    process: &Process,
    call: Call,
    sent: UnboundedSender<AwsWriteId>,
) -> (Call, Outcome) {
    let on_sent = || {
        if let Some(write) = call.aws_write_id() {
            // The receiver lives as long as any call does.
            let _ = sent.send(write);
        }
    };
    let outcome = outcome_of(process, &call, &on_sent).await;
    (call, outcome)
}

async fn outcome_of(process: &Process, call: &Call, on_sent: &dyn Fn()) -> Outcome {
    let client = &process.client;
    match call {
        Call::StoreState(state) => {
            let stored = states::store(client, state).await;
            Ok(Some(stored.map_err(Failure::Failed)?))
        }
        Call::DeleteState(state) => {
            states::delete(client, state)
                .await
                .map_err(Failure::Failed)?;
            Ok(None)
        }
        Call::WriteTags {
            asg_name,
            changes,
            urgent,
            ..
        } => {
            let autoscaling = &aws(process)?.autoscaling;
            autoscaling
                .write_tags(asg_name, changes, *urgent, on_sent)
                .await?;
            Ok(None)
        }
        Call::TagResources { ids, tags, .. } => {
            aws(process)?.ec2.create_tags(ids, tags, on_sent).await?;
            Ok(None)
        }
        Call::WritePriorities { lines, version } => {
            let namespace = &process.autoscaler_namespace;
            let text = lines.to_string();
            let stored = priorities::replace(client, namespace, &text, version.as_deref()).await;
            Ok(Some(stored.map_err(Failure::Failed)?))
        }
    }
}

fn aws(process: &Process) -> Result<&Aws, Failure> {
    let aws = process.aws.as_ref();
    aws.map_err(|problem| Failure::Failed(problem.clone()))
}
