//! Black-box tests of the agent on a real node. See `docs/testing.md`.

mod bench;
mod cases;
mod harness;
mod soak;
mod stand_in;

fn main() -> std::process::ExitCode {
    harness::runner::run(match std::env::var("LAB_SUITE").as_deref() {
        Ok("stand-ins") => return std::process::Termination::report(stand_in::main()),
        Ok("bench") => bench::all(),
        Ok("soak") => soak::all(),
        Ok("programs") => cases::programs::all(),
        Ok("current") => cases::current::all(),
        Ok("quick") => cases::quick(),
        _ => cases::all(),
    })
}
