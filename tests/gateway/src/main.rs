//! Puts a mock gateway in front of a server of Chat Completions, and prints what Remit needs for it.

use std::process::ExitCode;

use remit_base::Clock;
use remit_mock_gateway::Gateway;

#[tokio::main]
async fn main() -> ExitCode {
    let Some(upstream) = std::env::args()
        .nth(1)
        .filter(|url| remit_outbound::is_loopback(url))
    else {
        eprintln!("usage: mock-gateway URL, where URL is such as http://127.0.0.1:11434/v1");
        return ExitCode::FAILURE;
    };
    let gateway = Gateway::start(&upstream, Clock::system()).await;
    println!("{}", gateway.description());
    std::future::pending().await
}
