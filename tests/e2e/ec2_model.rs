//! The controller's own EC2 client against botocore. In every other test, the sandbox parses its
//! requests and writes its replies by botocore's model, and refuses a parameter that the model
//! lacks.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    process::Command,
};

use sandbox::{Sandbox, output, repository, tool};
use serde_json::{Value, json};

use crate::{assert_mentions, plan::plan};

pub fn botocore(arguments: &[&str]) -> Value {
    let mut python = Command::new(tool("python"));
    serde_json::from_str(&output(
        python
            .env_clear()
            .arg(repository().join("tests/sandbox/botocore_facts.py"))
            .args(arguments),
    ))
    .unwrap()
}

#[test]
fn its_endpoint_is_botocores_in_every_region_and_form() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let expected = botocore(&["ec2-endpoints"]);
    assert!(expected.as_array().unwrap().len() > 100);
    for it in expected.as_array().unwrap() {
        let endpoint = nodegroup_tagger_aws::ec2_endpoint(
            it["region"].as_str().unwrap(),
            it["fips"] == true,
            it["dual"] == true,
        );
        assert_eq!(runtime.block_on(endpoint).unwrap(), it["url"], "{it}");
    }
}

/// Answers one request, and returns its headers and body.
fn answer_once(
    listener: &TcpListener,
    status: u16,
    reply: &str,
) -> (BTreeMap<String, String>, String) {
    let mut stream = BufReader::new(listener.accept().unwrap().0);
    let lines = stream.by_ref().lines().skip(1).map(Result::unwrap);
    let headers: BTreeMap<_, _> = lines
        .map_while(|line| {
            line.split_once(": ")
                .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        })
        .collect();
    let mut body = vec![0; headers["content-length"].parse().unwrap()];
    stream.read_exact(&mut body).unwrap();
    write!(
        stream.get_mut(),
        "HTTP/1.1 {status} X\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{reply}",
        reply.len()
    )
    .unwrap();
    (headers, String::from_utf8(body).unwrap())
}

#[test]
fn it_goes_to_its_own_endpoint_signs_as_botocore_does_and_tries_a_garbled_reply_again() {
    let it = Sandbox::shared();
    it.aws.put_group(
        json!({"name": "web", "launchTemplate": {"id": "lt-0123456789abcdef0", "version": 7}}),
    );
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        let error = "<Code>UnauthorizedOperation</Code><Message>No. Encoded authorization failure message: x7</Message>";
        answer_once(&listener, 200, "<Reply><launchTemplateVersionSet><item>");
        answer_once(&listener, 502, "Bad Gateway");
        answer_once(
            &listener,
            403,
            &format!("<Response><Errors><Error>{error}</Error></Errors></Response>"),
        )
    });
    let mut command = plan(
        &it,
        &[(
            "cost",
            "{selector: {}, inherit: {launchTemplateTags: true}}",
        )],
    );
    let planned = command
        .env("AWS_ENDPOINT_URL_EC2", &url)
        .env("AWS_SESSION_TOKEN", "token")
        .output()
        .unwrap();
    assert_mentions(
        String::from_utf8_lossy(&planned.stdout),
        &["was denied (UnauthorizedOperation: No.)"],
    );

    let (mut headers, body) = server.join().unwrap();
    let action = "Action=DescribeLaunchTemplateVersions&Version=2016-11-15";
    assert_eq!(
        body,
        format!("{action}&LaunchTemplateId=lt-0123456789abcdef0&LaunchTemplateVersion.1=7")
    );
    let authorization = headers["authorization"].clone();
    headers.retain(|name, _| {
        authorization
            .split(['=', ';', ','])
            .any(|signed| signed == name)
    });
    assert_eq!(headers["x-amz-security-token"], "token");
    let request = json!({"url": url, "signedHeaders": headers, "body": body, "secret": "sandbox", "region": "us-east-1"});
    assert_eq!(
        authorization.rsplit_once("Signature=").unwrap().1,
        botocore(&["signature", &request.to_string()])
    );
}
