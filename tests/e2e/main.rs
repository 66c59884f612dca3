//! Black-box tests of the agent on a real node. See `docs/testing.md`.

mod cases;
mod harness;

fn main() -> std::process::ExitCode {
    harness::runner::run(cases::all())
}
