//! The node agent.

#[cfg(target_os = "linux")]
fn main() -> std::process::ExitCode {
    resize_agent::agent_main()
}

#[cfg(not(target_os = "linux"))]
fn main() -> std::process::ExitCode {
    eprintln!("error: resize-agent runs on Linux nodes; on this machine use `kubectl resize`");
    std::process::ExitCode::FAILURE
}
